//! What an ingest reports for each source video.

use framelake_lake::entries::Video;
use std::path::PathBuf;

/// The error that a source file changed while it was read, so that only its first part may have been seen.
#[derive(Debug, thiserror::Error)]
#[error("{0}: it changed while it was read, so it may still be being written")]
pub struct StillChanging(pub PathBuf);

/// What ingesting one source did to the lake.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Added,
    Unchanged,
    /// The lake had the same frames, and their metadata has changed.
    Updated,
    /// The lake had part of the video, which has gained frames.
    Completed,
    /// A job has skipped a video that a user removed.
    LeftOut,
}

/// The result for one source: its video, what changed, and notes for the user.
pub struct Ingested {
    pub video: Video,
    pub change: Change,
    pub notes: Vec<String>,
}
