use super::{Global, console};
use crate::job::{self, Job, Mode, Setting, Status};
use anyhow::{Result, bail};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "The exit status is 3 if a file, a frame, a check or a query failed, and 1 if the job stopped.")]
pub struct Run {
    /// A TOML file with the steps
    job: PathBuf,
    /// Show the work and why it is due, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Of the summary
    #[arg(long, value_enum, default_value = "text")]
    format: console::Style,
}

/// The job ran to its end.
#[derive(Debug, thiserror::Error)]
#[error("the job finished, but these failed: {0}")]
pub struct Failures(String);

impl Run {
    pub async fn run(self, global: &Global) -> Result<()> {
        let job = Job::read(&self.job)?;
        let snapshot = if self.dry_run || job.ingest.is_empty() {
            global.snapshot().await?
        } else {
            global.snapshot_to_extend().await?
        };
        let setting = Setting {
            mode: if self.dry_run { Mode::Dry } else { Mode::Real },
            cluster: global.cluster(&snapshot)?,
            patience: global.wait,
            progress: &console::progress,
        };
        let summary = job::run(&job, snapshot, &setting).await?;
        match self.format {
            console::Style::Text => console::print(&summary)?,
            console::Style::Json => console::print(serde_json::to_string(&summary)?)?,
        }
        match summary.status {
            Status::Ok => Ok(()),
            Status::Failed => bail!(Failures(summary.failures().join(", "))),
            Status::Stopped => bail!(summary.error.unwrap_or_default()),
        }
    }
}
