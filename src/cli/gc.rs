//! `framelake gc`, which finds and deletes the files that no kept version of the lake needs. The floor is the oldest
//! version that is kept.
//!
//! A run here is any command that is writing to the lake, whose files must be left alone.

use super::console;
use crate::session::{Collected, Session};
use anyhow::Result;
use indicatif::DecimalBytes;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Gc {
    /// Delete the files. Without this, nothing changes
    #[arg(long)]
    delete: bool,
    /// Keep every version that was the newest within this time, such as 30d, 12h or 0s
    #[arg(long, default_value = "30d", value_parser = humantime::parse_duration, value_name = "TIME")]
    keep: Duration,
    /// Name each file
    #[arg(long)]
    list: bool,
}

impl Gc {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Collected { old_floor, garbage } = session.collect_garbage(self.keep, self.delete).await?;
        for file in garbage.files.iter().filter(|_| self.list) {
            console::print(&file.location)?;
        }
        let files = garbage.files.len();
        let bytes = DecimalBytes(garbage.files.iter().map(|file| file.size).sum());
        let (verb, fate) = if self.delete { ("deleted", "are") } else { ("would delete", "would be") };
        let versions = if garbage.floor > old_floor {
            format!("Versions {old_floor} to {} {fate} given up", garbage.floor - 1)
        } else {
            format!("Every version from {old_floor} on is kept")
        };
        console::print(format!("{verb} {files} file(s), {bytes}. {versions}"))?;
        if let Some(run_id) = garbage.held_by {
            tracing::info!("more can go when the run {run_id} has ended, or has been silent for 15 minutes");
        }
        if !self.delete && files > 0 {
            tracing::info!("nothing was changed: --delete does it, and --list names the files");
        }
        Ok(())
    }
}
