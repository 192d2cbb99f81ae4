//! The options that every command takes, and the lake and cluster that they stand for.

use super::console;
use crate::cluster::client::Client;
use crate::cluster::{Credentials, Member};
use crate::engine::{Cluster, Engine};
use anyhow::{Result, ensure};
use clap::Args;
use framelake_infer::device::{self, Device};
use framelake_lake::{Snapshot, Store};
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// A folder, or s3://bucket/prefix
    #[arg(long, global = true, env = "FRAMELAKE_LAKE", default_value = "./lake")]
    pub lake: String,
    /// Run `label`, `sql` and a job's labels and tracks on this scheduler's cluster
    #[arg(long, global = true, env = "FRAMELAKE_CLUSTER", value_name = "HOST:PORT")]
    pub cluster: Option<String>,
    /// Where models run. With auto, that is the GPU if there is one
    #[arg(long, global = true, env = "FRAMELAKE_DEVICE", value_enum, default_value = "auto")]
    pub device: Device,
    /// Cores to use [default: all]
    #[arg(long, global = true, env = "FRAMELAKE_THREADS")]
    pub threads: Option<NonZeroUsize>,
    /// The most segments to label at once, each of up to 32 MiB [default: 12, and 2 for each thread]
    #[arg(long, global = true, env = "FRAMELAKE_MAX_SEGMENTS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_segments: Option<u16>,
    /// The cluster's credentials [default: this user's own, made on first use]
    #[arg(long, global = true, env = "FRAMELAKE_CREDENTIALS", value_name = "FOLDER")]
    pub credentials: Option<PathBuf>,
    /// Read this version from `history`, with sql, status, export or report
    #[arg(long, global = true, value_name = "VERSION")]
    pub at: Option<i64>,
    /// How long to wait for a store, a scheduler or executors that are not there
    #[arg(long, global = true, env = "FRAMELAKE_WAIT", default_value = "50s", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub wait: Duration,
    /// The longest that labelling one segment may take before it counts as hung
    #[arg(long, global = true, env = "FRAMELAKE_SEGMENT_TIMEOUT", default_value = "1h", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub segment_timeout: Duration,
    /// What a process's sorts, joins and aggregates may take before they spill to disk or fail [default: half of all]
    #[arg(long, global = true, env = "FRAMELAKE_MEMORY_MIB", value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub memory_mib: Option<u32>,
    /// Of the logs and errors on stderr
    #[arg(long, global = true, env = "FRAMELAKE_LOG_FORMAT", value_enum, default_value = "text")]
    pub log_format: console::Style,
}

impl Global {
    pub fn store(&self, create: bool) -> Result<Arc<Store>> {
        Store::open(&self.lake, create, self.wait)
    }

    pub async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let latest = Snapshot::latest(self.store(false)?).await?;
        match self.at {
            Some(version) => latest.at(version).await,
            None => Ok(latest),
        }
    }

    /// For the commands that may be a lake's first.
    pub async fn snapshot_to_extend(&self) -> Result<Arc<Snapshot>> {
        Snapshot::latest(self.store(true)?).await
    }

    /// The cluster that the options name. With none, a GPU that they name must work here.
    pub fn cluster(&self, snapshot: &Snapshot) -> Result<Option<Arc<dyn Cluster>>> {
        match self.cluster.clone().filter(|address| !address.is_empty()) {
            Some(address) => Ok(Some(Arc::new(Client {
                member: self.member(snapshot.store.clone())?,
                address,
                patience: self.wait,
            }))),
            None if matches!(self.device, Device::Cuda | Device::Tensorrt) => device::current().map(|_| None),
            None => Ok(None),
        }
    }

    /// An engine that runs where the options say.
    pub async fn engine(&self) -> Result<Engine> {
        let snapshot = self.snapshot().await?;
        Engine::new(snapshot.clone(), self.cluster(&snapshot)?).await
    }

    pub fn credentials(&self) -> Result<Credentials> {
        Credentials::open(self.credentials.as_deref())
    }

    fn member(&self, store: Arc<Store>) -> Result<Member> {
        Ok(Member { store, credentials: self.credentials()? })
    }

    /// A server may start before its lake exists.
    pub fn server(&self, bind: IpAddr) -> Result<Member> {
        ensure!(
            bind.is_loopback() || self.credentials.is_some(),
            "listening on {bind}, beyond this machine, needs --credentials that all hosts share"
        );
        self.member(self.store(true)?)
    }
}
