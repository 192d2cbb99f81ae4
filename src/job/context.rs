//! What a job's steps get from the session that runs them. A job is the list of steps in a job file.

use crate::engine::{Cluster, Engine, Resources};
use crate::progress::ProgressListener;
use anyhow::Result;
use framelake_lake::Snapshot;
use std::sync::Arc;
use std::time::Duration;

/// Whether a job does its work, or only reports it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Real,
    /// A dry run says what is due, and writes nothing.
    Dry,
}

/// The resources and settings that all steps of one run share.
pub struct JobContext {
    pub mode: Mode,
    pub resources: Arc<Resources>,
    /// Labels and tracking run on this cluster, and all else in this process.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// How long to wait for a bucket that does not answer.
    pub patience: Duration,
    pub progress: ProgressListener,
}

impl JobContext {
    /// An engine that runs in this process.
    pub(super) async fn embedded_engine(&self, snapshot: &Arc<Snapshot>) -> Result<Engine> {
        Engine::new(self.resources.clone(), snapshot.clone(), None).await
    }

    /// An engine that runs on the cluster, if there is one.
    pub(super) async fn engine(&self, snapshot: &Arc<Snapshot>) -> Result<Engine> {
        Engine::new(self.resources.clone(), snapshot.clone(), self.cluster.clone()).await
    }
}
