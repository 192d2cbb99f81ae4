//! `framelake run`, which runs a job file's steps (ingest, label, track, check, tables and report) and prints their
//! summary.

use super::console;
use crate::job::{Job, Mode, Status};
use crate::session::Session;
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
    /// The format of the job's summary
    #[arg(long, value_enum, default_value = "text")]
    format: console::Style,
}

/// The error of a job that ran to its end, though some steps failed. It has an exit status of its own.
#[derive(Debug, thiserror::Error)]
#[error("the job finished, but these failed: {0}")]
pub struct Failures(String);

impl Run {
    pub async fn run(self, session: &Session) -> Result<()> {
        let job = Job::read(&self.job)?;
        let mode = if self.dry_run { Mode::Dry } else { Mode::Real };
        let summary = session.run_job(&job, mode).await?;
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
