//! Publishes a run's files by creating the next manifest, only if it is absent.

use super::entries::{Model, Run, Segment, Sidecar, Video};
use super::facts::FactType;
use super::{Column, Manifest, Snapshot, Writer, index};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Each lost race means that another writer landed, so this many only happen in a stampede.
const MAX_RACES: u32 = 200;
const MAX_FAILED_CREATES: u32 = 3;

/// What a commit adds to the version before it.
#[derive(Default)]
pub struct Draft {
    pub videos: Vec<Video>,
    pub segments: Vec<Segment>,
    pub model: Option<Model>,
    pub run: Option<Run>,
    /// A column as it is to be, and the sidecars to add to those it lists.
    pub column: Option<(String, Column, Vec<Sidecar>)>,
    /// A column's name, and all its corrections.
    pub corrections: Option<(String, Vec<Sidecar>)>,
    /// The types of the facts, once `videos` are added.
    pub facts: Option<BTreeMap<String, FactType>>,
}

impl Draft {
    fn is_empty(&self) -> bool {
        self.videos.is_empty()
            && self.segments.is_empty()
            && self.model.is_none()
            && self.run.is_none()
            && self.column.is_none()
            && self.corrections.is_none()
    }

    async fn apply(self, writer: &Writer, before: &Manifest) -> Result<Manifest> {
        let mut next = Manifest {
            version: before.version + 1,
            run_id: writer.run_id().into(),
            time: chrono::Utc::now(),
            ..before.clone()
        };
        index::append(writer, &mut next.videos, &self.videos).await?;
        index::append(writer, &mut next.segments, &self.segments).await?;
        index::append(writer, &mut next.models, self.model.as_slice()).await?;
        index::append(writer, &mut next.runs, self.run.as_slice()).await?;
        if let Some((name, mut column, sidecars)) = self.column {
            index::append(writer, &mut column.sidecars, &sidecars).await?;
            next.columns.insert(name, column);
        }
        if let Some((name, corrections)) = self.corrections {
            let parts = &mut next.columns.get_mut(&name).context("the corrected column is gone")?.corrections;
            parts.clear();
            index::append(writer, parts, &corrections).await?;
        }
        next.facts = self.facts.unwrap_or(next.facts);
        Ok(next)
    }
}

impl Writer {
    /// Commits what `draft` makes of `base`. If another writer got there first, `draft` is asked
    /// again about the newest version, and fails if its change no longer fits.
    pub async fn commit(
        &self,
        mut base: Arc<Snapshot>,
        mut draft: impl AsyncFnMut(&Snapshot) -> Result<Draft>,
    ) -> Result<Arc<Snapshot>> {
        for race in 0..MAX_RACES {
            base.manifest.check_writable()?;
            ensure!(
                self.started_from >= base.manifest.floor,
                "this run started before the lake's files were last collected: run it again"
            );
            let change = draft(&base).await?;
            if change.is_empty() {
                return Ok(base);
            }
            let next = change.apply(self, &base.manifest).await?;
            if self.publish(&next).await? {
                return Ok(Snapshot::new(self.store().clone(), next));
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=10 * u64::from(race.min(50))))).await;
            base = Snapshot::latest(self.store().clone()).await?;
        }
        bail!("other writers kept committing first: run it again")
    }

    /// Whether the version became ours. A create that seems to fail may have landed and lost its
    /// reply, so only the run id in the stored manifest decides.
    async fn publish(&self, manifest: &Manifest) -> Result<bool> {
        let bytes = bytes::Bytes::from(serde_json::to_vec_pretty(manifest)?);
        let mut outcome = Ok(false);
        for _ in 0..MAX_FAILED_CREATES {
            outcome = self.store().create(&Manifest::path(manifest.version), bytes.clone()).await;
            if let Ok(true) = outcome {
                break;
            }
            if let Some(stored) = Manifest::read(self.store(), manifest.version).await? {
                return Ok(stored.run_id == manifest.run_id);
            }
        }
        outcome
    }
}
