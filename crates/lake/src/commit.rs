//! The commit protocol, with optimistic concurrency: a run publishes its files by creating the next manifest, only if
//! that is absent.

use super::entries::{Model, Place, Removed, Run, Segment, Sidecar, Video};
use super::metadata::MetadataType;
use super::{Column, Entry, Manifest, Snapshot, Writer, index, reserve, versions};
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// How many races a commit may lose. Each means that another writer landed, so this many only happen in a stampede.
const MAX_RACES: u32 = 200;
/// How often the creation of one manifest is tried while it neither succeeds nor finds a rival's.
const MAX_FAILED_CREATES: u32 = 3;

/// What a commit changes in the version before it.
#[derive(Default)]
pub struct Draft {
    /// What the commit does, in words, for `history`.
    pub change: String,
    /// Rows to add to the index, as are `segments`, `models` and `run`. Each replaces any row with its key.
    pub videos: Vec<Video>,
    pub segments: Vec<Segment>,
    pub models: Vec<Model>,
    pub run: Option<Run>,
    /// Columns as they are to be, each with the sidecars to add to those it lists.
    pub columns: Vec<(String, Column, Vec<Sidecar>)>,
    /// Columns' names, each with all its corrections.
    pub corrections: Vec<(String, Vec<Sidecar>)>,
    /// The types of the users' metadata columns, once `videos` are added.
    pub metadata: Option<BTreeMap<String, MetadataType>>,
    pub removal: Option<Removal>,
    /// Tombstones to add, by which jobs know the videos that they must leave out.
    pub removed: Vec<Removed>,
    /// The new oldest kept version, which only `gc` sets.
    pub floor: Option<i64>,
}

/// What a commit takes out of the lake.
pub enum Removal {
    /// These videos, with their values in every column.
    Videos(BTreeSet<String>),
    Columns(BTreeSet<String>),
    /// These models, with all their versions.
    Models(BTreeSet<String>),
    /// For each column, the segments whose values go.
    Sidecars(BTreeMap<String, BTreeSet<Place>>),
}

impl Removal {
    /// Takes the rows or columns out of `next`, rewriting the index parts that hold them.
    async fn apply(self, writer: &Writer, next: &mut Manifest) -> Result<()> {
        match self {
            Self::Videos(names) => {
                let videos = index::read::<Video>(writer.store(), &next.videos).await?.into_values();
                let removed = videos.filter(|video| names.contains(&video.video)).flat_map(Removed::of);
                index::append(writer, &mut next.removed, &removed.collect::<Vec<_>>()).await?;
                index::remove(writer, &mut next.videos, |row: &Video| names.contains(&row.video)).await?;
                index::remove(writer, &mut next.segments, |row: &Segment| names.contains(&row.video)).await?;
                for column in next.columns.values_mut() {
                    for parts in [&mut column.sidecars, &mut column.corrections] {
                        index::remove(writer, parts, |row: &Sidecar| names.contains(&row.video)).await?;
                    }
                }
            }
            Self::Columns(names) => next.columns.retain(|name, _| !names.contains(name)),
            Self::Models(names) => {
                index::remove(writer, &mut next.models, |row: &Model| names.contains(&row.name)).await?;
            }
            Self::Sidecars(columns) => {
                for (name, places) in columns {
                    let parts = &mut next.columns.get_mut(&name).context("the column is gone")?.sidecars;
                    index::remove(writer, parts, |row: &Sidecar| places.contains(&row.key())).await?;
                }
            }
        }
        Ok(())
    }
}

impl Draft {
    fn is_empty(&self) -> bool {
        self.videos.is_empty()
            && self.segments.is_empty()
            && self.models.is_empty()
            && self.run.is_none()
            && self.columns.is_empty()
            && self.corrections.is_empty()
            && self.removal.is_none()
            && self.removed.is_empty()
            && self.floor.is_none()
    }

    /// Writes the draft's index parts, and returns the manifest of the version after `before`.
    async fn apply(self, writer: &Writer, before: &Manifest) -> Result<Manifest> {
        let mut next = Manifest {
            version: before.version + 1,
            floor: self.floor.unwrap_or(before.floor),
            run_id: writer.run_id().into(),
            time: chrono::Utc::now(),
            change: self.change,
            ..before.clone()
        };
        if let Some(removal) = self.removal {
            removal.apply(writer, &mut next).await?;
        }
        index::append(writer, &mut next.removed, &self.removed).await?;
        index::append(writer, &mut next.videos, &self.videos).await?;
        index::append(writer, &mut next.segments, &self.segments).await?;
        index::append(writer, &mut next.models, &self.models).await?;
        index::append(writer, &mut next.runs, self.run.as_slice()).await?;
        for (name, mut column, sidecars) in self.columns {
            index::append(writer, &mut column.sidecars, &sidecars).await?;
            column.replaced = before.columns.get(&name).and_then(|old| {
                if old.definition_hash() == column.definition_hash() { old.replaced } else { Some(before.version) }
            });
            column.created = column.created.or(before.columns.get(&name).map_or(Some(next.version), |old| old.created));
            next.columns.insert(name, column);
        }
        for (name, corrections) in self.corrections {
            let parts = &mut next.columns.get_mut(&name).context("the corrected column is gone")?.corrections;
            parts.clear();
            index::append(writer, parts, &corrections).await?;
        }
        next.metadata = self.metadata.unwrap_or(next.metadata);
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
            let bytes = next.to_bytes()?;
            if self.publish(&next, &bytes).await? {
                versions::write_copy(self.store(), next.version, bytes.clone()).await;
                reserve::ensure_exists(self.store(), bytes.len()).await;
                return Ok(Snapshot::new(self.store().clone(), next));
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=10 * u64::from(race.min(50))))).await;
            base = Snapshot::latest(self.store().clone()).await?;
        }
        bail!("other writers kept committing first: run it again")
    }

    /// Commits `draft` in a run of its own, which writes no data files. `kind` begins the run's id.
    pub async fn change(
        base: &Arc<Snapshot>,
        kind: &str,
        draft: impl AsyncFnMut(&Snapshot) -> Result<Draft>,
    ) -> Result<Arc<Snapshot>> {
        base.check_exists()?;
        Self::run(base, kind, async |writer| writer.commit(base.clone(), draft).await).await
    }

    /// Tries to create the manifest, and returns whether the version became ours. A create that seems to fail may have
    /// landed and lost its reply, so only the run id in the stored manifest decides.
    async fn publish(&self, manifest: &Manifest, bytes: &Bytes) -> Result<bool> {
        let mut outcome = Ok(false);
        for _ in 0..MAX_FAILED_CREATES {
            outcome = self.store().create(&Manifest::path(manifest.version), bytes.clone()).await;
            if let Ok(true) = outcome {
                break;
            }
            let unknown = || format!("it is not known whether version {} landed: see `history`", manifest.version);
            if let Some(stored) = Manifest::read(self.store(), manifest.version).await.with_context(unknown)? {
                return Ok(stored.run_id == manifest.run_id);
            }
        }
        outcome
    }
}
