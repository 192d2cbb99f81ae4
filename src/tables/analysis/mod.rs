//! Per-video analyses, which turn one column of a video into cached tables: tracks from masks, and events from boxes.

mod cache;
mod events;
mod keys;
pub mod scan;
mod tracks;
mod video_analysis;

pub use events::{EventAnalysis, labelled_frames};
pub use keys::cache_keys;
pub use tracks::TrackAnalysis;
pub use video_analysis::{VideoAnalysis, VideoColumn};
