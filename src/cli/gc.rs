use super::{Global, console};
use crate::tables::cache_keys;
use anyhow::Result;
use framelake_lake::gc::{self, Policy};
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
    pub async fn run(self, global: &Global) -> Result<()> {
        let snapshot = global.snapshot().await?;
        let policy = Policy { keep: self.keep, cache_keys: cache_keys(&snapshot).await? };
        let old_floor = snapshot.manifest.oldest_kept();
        let garbage =
            if self.delete { gc::collect(snapshot, &policy).await? } else { gc::find(&snapshot, &policy).await? };
        for file in garbage.files.iter().filter(|_| self.list) {
            console::print(&file.location)?;
        }
        let (files, bytes) = (garbage.files.len(), DecimalBytes(garbage.files.iter().map(|file| file.size).sum()));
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
