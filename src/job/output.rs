//! The folder or bucket that gets a job's tables, report and summary.

use super::location::Location;
use super::summary::{SUMMARY_FILE, Step, StepKind, Summary};
use crate::transfer::table::Format;
use anyhow::Result;
use framelake_formats::output::OutputKind;
use framelake_lake::{Manifest, Store};
use std::fs::File;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A job's output location. New files wait in a temporary folder until the job ends.
pub struct JobOutput {
    location: Location,
    staged: TempDir,
}

impl JobOutput {
    pub fn new(location: Location) -> Result<Self> {
        Ok(Self { location, staged: tempfile::tempdir()? })
    }

    /// The previous run's summary, if it is of this lake and can be read.
    pub async fn last_summary(&self, lake_id: &str) -> Result<Option<Summary>> {
        let path = self.location.root.join(SUMMARY_FILE);
        let summary =
            if self.location.fetch(&path).await? { serde_json::from_slice(&std::fs::read(path)?).ok() } else { None };
        Ok(summary.filter(|summary: &Summary| summary.lake_id == lake_id))
    }

    /// The path at which a step writes the file `name`, to be published later.
    pub fn staged_path(&self, name: &str) -> PathBuf {
        self.staged.path().join(name)
    }

    /// Whether the published file `name` exists with this hash.
    pub async fn still_has(&self, name: &str, hash: &str) -> Result<bool> {
        let path = self.location.root.join(name);
        Ok(self.location.fetch(&path).await? && hash_file(&path)? == hash)
    }

    /// Copies the new files to the location, unless a run of a newer lake version has written there. The summary goes
    /// last, so that it never tells of files that are not there.
    pub async fn publish(&self, summary: &Summary, store: &Store) -> Result<()> {
        let last = self.last_summary(&summary.lake_id).await?;
        if let Some(last) = &last
            && last.lake_version > summary.lake_version
            && Manifest::read(store, last.lake_version).await?.is_some_and(|newer| newer.run_id == last.lake_run_id)
        {
            tracing::warn!("{} is left as it is: another run has written a newer version there", self.location.address);
            return Ok(());
        }
        let path = |name: &str| self.staged_path(name);
        std::fs::write(path(SUMMARY_FILE), serde_json::to_vec_pretty(summary)?)?;
        let written = summary.steps.iter().filter(|step| step.due_because.is_some() && step.outcome.hash.is_some());
        for Step { name, kind, .. } in written {
            let table = Format::of(Path::new(name)).filter(|_| *kind == StepKind::Table);
            let is_own =
                last.iter().flat_map(|last| &last.steps).any(|old| old.name == *name && old.outcome.hash.is_some());
            let kind = if is_own { OutputKind::Own } else { table.map_or(OutputKind::Report, Format::kind) };
            self.location.put(name, &path(name), kind).await?;
        }
        self.location.put(SUMMARY_FILE, &path(SUMMARY_FILE), OutputKind::Summary).await
    }
}

pub fn hash_file(path: &Path) -> Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_hex().to_string())
}
