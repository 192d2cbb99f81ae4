//! What all importers share: a label that is not yet decoded, where it goes, and the outcome.

use super::cell::Cell;
use anyhow::Result;
use framelake_lake::entries::Video;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Column,
    /// Masks that show in place of the column's own, however often it is labelled again.
    Corrections,
}

#[derive(Default)]
pub struct Imported {
    /// What the column holds.
    pub type_name: String,
    pub frames: usize,
    /// Or with boxes.
    pub with_instances: usize,
    /// Those that got labels.
    pub videos: BTreeSet<String>,
    /// Frames that had another label in the column before.
    pub replaced: usize,
    /// Files and rows that were left out, each with its cause.
    pub failures: Vec<anyhow::Error>,
}

/// Where one frame's label is. It is decoded only when its segment's turn comes.
pub(super) trait Label: Sync {
    type Cell: Cell;

    fn decode(&self, video: &Video) -> Result<Self::Cell>;
}
