//! Imports masks that a caller holds in memory.

use super::label::{ImportTarget, Imported, Label};
use super::masks::check_size;
use super::partial::store_masks;
use crate::tables::slice;
use crate::transfer::matching::FrameIndex;
use anyhow::{Result, ensure};
use framelake_analysis::mask::Mask;
use framelake_lake::Snapshot;
use framelake_lake::entries::Video;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A mask for one frame of a video.
pub struct FrameMask {
    pub video: String,
    pub frame: i64,
    pub mask: Mask,
}

/// Stores the masks in one commit. If any of them does not fit its frame, none is stored.
pub async fn import_masks(
    snapshot: &Arc<Snapshot>,
    column: &str,
    masks: Vec<FrameMask>,
    target: ImportTarget<'_>,
) -> Result<Imported> {
    snapshot.check_exists()?;
    slice::check_column_name(&snapshot.manifest, column)?;
    let frames = FrameIndex::load(snapshot).await?;
    let mut by_frame = BTreeMap::new();
    for FrameMask { video, frame, mask } in masks {
        let id = frames.by_number(&video, frame)?;
        check_size(mask.width, mask.height, snapshot.video(&id.0).await?)?;
        let is_inside = mask.parts.iter().flat_map(|part| part.runs.iter()).all(|run| run.end <= mask.pixels());
        ensure!(is_inside, "the mask for frame {frame} of '{video}' has runs past its last pixel");
        ensure!(by_frame.insert(id, mask).is_none(), "frame {frame} of '{video}' is given two masks");
    }
    store_masks(snapshot, column, target, by_frame, vec![]).await
}

impl Label for Mask {
    type Cell = Self;

    fn decode(&self, _: &Video) -> Result<Self> {
        Ok(self.clone())
    }
}
