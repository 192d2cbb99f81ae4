//! A running writer's lease: a file whose modification time it renews as a heartbeat.
//!
//! A lease only keeps `gc` from raising the floor, the oldest kept version, over the run. Were the lease missed, the
//! run's commit would be refused, and no version would lose a file.

use super::store::Store;
use anyhow::{Result, bail};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

pub const FOLDER: &str = "leases";
const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);
/// How long a lease counts after its last renewal. This allows for an outage of the store, or for clocks that disagree.
pub const LIFETIME: Duration = Duration::from_secs(15 * 60);

/// A lease that is held, with the task that renews it.
pub struct Lease {
    store: Arc<Store>,
    path: String,
    renewing: JoinSet<()>,
}

impl Lease {
    /// Takes the lease for the run folder `name`. The file is created twice, which shows whether the store honours
    /// create-if-absent.
    pub async fn acquire(store: &Arc<Store>, name: &str) -> Result<Self> {
        let mut lease = Self { store: store.clone(), path: format!("{FOLDER}/{name}"), renewing: JoinSet::new() };
        store.mark(&lease.path).await?;
        if store.mark(&lease.path).await? {
            lease.release().await;
            bail!(
                "the store of the lake {} ignores create-if-absent (If-None-Match), so writers would overwrite each other's commits: use a store that honours it",
                store.location()
            );
        }
        let store = store.clone();
        let path = lease.path.clone();
        lease.renewing.spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL_INTERVAL).await;
                store.touch(&path).await.unwrap_or_else(|error| tracing::debug!("{error:#}"));
            }
        });
        Ok(lease)
    }

    /// Stops the renewal, and deletes the lease. One that cannot be deleted soon runs out, so a store that is down is
    /// not waited for.
    pub async fn release(mut self) {
        self.renewing.shutdown().await;
        let _ = tokio::time::timeout(Duration::from_secs(5), self.store.delete(&[self.path])).await;
    }
}
