//! What all importers share: a label that is not yet decoded, where it goes, and the outcome.

use super::cell::Cell;
use anyhow::Result;
use framelake_lake::entries::Video;
use std::collections::BTreeSet;

/// Where imported labels are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImportTarget<'a> {
    /// The column's own values.
    Column,
    /// Labels that show in place of the column's own, however often it is labelled again.
    Corrections,
    /// Corrections of masks in this area alone, which is written as a video's `roi` is.
    Area(&'a str),
}

/// The counts and failures of a finished import.
#[derive(Default)]
pub struct Imported {
    /// The name of the column's type.
    pub type_name: String,
    pub frames: usize,
    /// How many frames got a mask with instances, or any boxes.
    pub with_instances: usize,
    /// The videos that got labels.
    pub videos: BTreeSet<String>,
    /// Frames that had another label in the column before.
    pub replaced: usize,
    /// Files and rows that were left out, each with its cause.
    pub failures: Vec<anyhow::Error>,
}

/// One frame's label as it was found. It is decoded only when the values of its stretch of frames are stored, which
/// bounds the memory.
pub(super) trait Label: Sync {
    type Cell: Cell;

    fn decode(&self, video: &Video) -> Result<Self::Cell>;
}
