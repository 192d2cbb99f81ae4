//! Tells whether a source file holds a stored video with more frames, as after a copy that stalled and then went on.

use super::segmenting::{FrameDigest, content_of};
use anyhow::{Result, ensure};
use framelake_formats::video::Stamp;
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, metadata, segment};
use std::collections::HashMap;

/// Where a video has gained frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    /// Frames have come after the stored ones, which keep their numbers and so their labels.
    AtTheEnd,
    /// Files have come before or between the stored ones.
    Renumbered,
}

/// How a source extends the video `stored`, or None if it does not. `digests` has the hash and timestamp of each of the
/// source's frames.
pub async fn find(snapshot: &Snapshot, stored: &Video, digests: &[FrameDigest]) -> Result<Option<Growth>> {
    let Some(first) = digests.get(..stored.frames as usize).filter(|first| first.len() < digests.len()) else {
        return Ok(None);
    };
    if content_of(first.iter().cloned())? == stored.content {
        return Ok(Some(Growth::AtTheEnd));
    }
    let files = digests.iter().filter(|frame| frame.stamp.source_file.is_some());
    let by_number: HashMap<_, _> = files.map(|frame| (frame.stamp.camera_frame, frame.hash)).collect();
    if by_number.is_empty() {
        return Ok(None);
    }
    let mut stamps = Vec::new();
    for segment in snapshot.segments().await?.values().filter(|segment| segment.video == stored.video) {
        stamps.extend(segment::read_stamps(&snapshot.store, segment).await?);
    }
    let found_again = |stamp: Stamp| Some(FrameDigest { hash: *by_number.get(&stamp.camera_frame)?, stamp });
    let is_within = content_of(stamps.into_iter().filter_map(found_again))? == stored.content;
    Ok(is_within.then_some(Growth::Renumbered))
}

/// Refuses to renumber frames that a user's settings, imports or corrections refer to. Computed labels can be computed
/// again.
pub async fn check_renumbering(snapshot: &Snapshot, video: &Video) -> Result<()> {
    let name = &video.video;
    let refusal = |what: &str| {
        format!(
            "it has gained frames before or between those of the video '{name}', whose {what} would then be of the wrong frames: `framelake remove video` it, and ingest it again"
        )
    };
    for setting in [metadata::WINDOW_START, metadata::WINDOW_END, metadata::EXCLUDE] {
        ensure!(video.metadata_value(setting).is_none(), refusal(setting));
    }
    for (column, stored) in &snapshot.manifest.columns {
        let imported = snapshot.sidecars(column).await?.values().filter(|_| stored.definition.is_none());
        let mut user_labels = imported.chain(snapshot.corrections(column).await?.values());
        ensure!(user_labels.all(|sidecar| sidecar.video != *name), refusal(&format!("labels in '{column}'")));
    }
    Ok(())
}
