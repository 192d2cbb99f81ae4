//! A running writer's lease: a file whose modification time it renews as a heartbeat.
//!
//! The lease keeps garbage collection (`gc`) from deleting the writer's uncommitted files: while it is live, `gc` keeps
//! the version that the writer started from. Safety does not depend on it. If `gc` overlooks a lease and gives up that
//! version, the writer's commit is refused, and no committed version loses a file.

use super::store::Store;
use anyhow::{Result, bail};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

/// The lake's folder that holds the leases.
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
    /// Takes the lease for the writer whose data folder is called `name`, and starts to renew it. This also tests that
    /// the store honours create-if-absent: the file is created twice, and `Store::mark`, which returns whether the call
    /// created the file, must return false the second time.
    pub async fn acquire(store: &Arc<Store>, name: &str) -> Result<Self> {
        let mut lease = Self { store: store.clone(), path: format!("{FOLDER}/{name}"), renewing: JoinSet::new() };
        store.create_marker(&lease.path).await?;
        if store.create_marker(&lease.path).await? {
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

    /// Stops the renewal, and deletes the lease. A lease that cannot be deleted expires by itself, so a store that is
    /// down is not waited for.
    pub async fn release(mut self) {
        self.renewing.shutdown().await;
        let _ = tokio::time::timeout(Duration::from_secs(5), self.store.delete(&[self.path])).await;
    }
}
