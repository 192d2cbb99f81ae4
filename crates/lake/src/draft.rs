//! The changes that a commit makes, and how they turn one version's manifest into the next.
//!
//! The index is the Parquet tables that list a version's content, and a part is one file of such a table. A segment is
//! a chunk of consecutive frames of one video. A sidecar is the file with one column's values for one segment.

use super::entries::{Entry, Model, Run, Segment, SegmentKey, Sidecar, Tombstone, Video};
use super::manifest::{Column, FORMAT, Manifest};
use super::metadata::MetadataType;
use super::writer::Writer;
use super::{index, index_writer};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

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
    /// The label columns to add or update: each one's name, its new state, and the sidecars to add to those it lists.
    pub columns: Vec<(String, Column, Vec<Sidecar>)>,
    /// Columns' names, each with the new, complete list of its corrections: users' masks that replace computed ones.
    pub corrections: Vec<(String, Vec<Sidecar>)>,
    /// The types of the users' metadata columns, once `videos` are added.
    pub metadata: Option<BTreeMap<String, MetadataType>>,
    pub removal: Option<Removal>,
    /// Tombstones to add, by which jobs know the videos that they must leave out.
    pub removed: Vec<Tombstone>,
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
    Sidecars(BTreeMap<String, BTreeSet<SegmentKey>>),
}

impl Removal {
    /// Takes the rows or columns out of `next`, rewriting the index parts that hold them.
    async fn apply(self, writer: &Writer, next: &mut Manifest) -> Result<()> {
        match self {
            Self::Videos(names) => {
                let videos = index::read::<Video>(writer.store(), &next.videos).await?.into_values();
                let removed = videos.filter(|video| names.contains(&video.video)).flat_map(Tombstone::all_for);
                index_writer::append(writer, &mut next.removed, &removed.collect::<Vec<_>>()).await?;
                index_writer::remove(writer, &mut next.videos, |row: &Video| names.contains(&row.video)).await?;
                index_writer::remove(writer, &mut next.segments, |row: &Segment| names.contains(&row.video)).await?;
                for column in next.columns.values_mut() {
                    for parts in [&mut column.sidecars, &mut column.corrections] {
                        index_writer::remove(writer, parts, |row: &Sidecar| names.contains(&row.video)).await?;
                    }
                }
            }
            Self::Columns(names) => next.columns.retain(|name, _| !names.contains(name)),
            Self::Models(names) => {
                index_writer::remove(writer, &mut next.models, |row: &Model| names.contains(&row.name)).await?;
            }
            Self::Sidecars(columns) => {
                for (name, places) in columns {
                    let parts = &mut next.columns.get_mut(&name).context("the column is gone")?.sidecars;
                    index_writer::remove(writer, parts, |row: &Sidecar| places.contains(&row.key())).await?;
                }
            }
        }
        Ok(())
    }
}

impl Draft {
    pub(super) fn is_empty(&self) -> bool {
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
    pub(super) async fn apply(self, writer: &Writer, before: &Manifest) -> Result<Manifest> {
        let mut next = Manifest {
            min_reader: FORMAT,
            min_writer: FORMAT,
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
        index_writer::append(writer, &mut next.removed, &self.removed).await?;
        index_writer::append(writer, &mut next.videos, &self.videos).await?;
        index_writer::append(writer, &mut next.segments, &self.segments).await?;
        index_writer::append(writer, &mut next.models, &self.models).await?;
        index_writer::append(writer, &mut next.runs, self.run.as_slice()).await?;
        for (name, mut column, sidecars) in self.columns {
            index_writer::append(writer, &mut column.sidecars, &sidecars).await?;
            column.replaced = before.columns.get(&name).and_then(|old| {
                if old.definition_hash() == column.definition_hash() { old.replaced } else { Some(before.version) }
            });
            column.created = column.created.or(before.columns.get(&name).map_or(Some(next.version), |old| old.created));
            next.columns.insert(name, column);
        }
        for (name, corrections) in self.corrections {
            let parts = &mut next.columns.get_mut(&name).context("the corrected column is gone")?.corrections;
            parts.clear();
            index_writer::append(writer, parts, &corrections).await?;
        }
        next.metadata = self.metadata.unwrap_or(next.metadata);
        Ok(next)
    }
}
