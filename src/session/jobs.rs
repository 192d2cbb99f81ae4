//! The session's methods that run a job: a TOML file's steps to ingest, label, track, check and report.

use super::{Result, Session};
use crate::engine::Cluster;
use crate::job::{self, Job, JobContext, Mode, Summary};
use std::sync::Arc;

impl Session {
    /// Runs the steps of a job that are due. What goes wrong in a step is in the summary, and is no error here.
    pub async fn run_job(&self, job: &Job, mode: Mode) -> Result<Summary> {
        self.cancellable(async {
            let snapshot = self.open_to_write(mode == Mode::Real && !job.ingest.is_empty()).await?;
            let context = self.job_context(mode, self.cluster(&snapshot)?);
            job::run(job, snapshot, &context).await
        })
        .await
    }

    pub(super) fn job_context(&self, mode: Mode, cluster: Option<Arc<dyn Cluster>>) -> JobContext {
        JobContext {
            mode,
            cluster,
            resources: self.resources.clone(),
            patience: self.settings.wait,
            progress: self.settings.progress.clone(),
        }
    }
}
