//! Per-video analyses, which turn one column of a video into cached tables: tracks from masks, and events from boxes.

mod cache;
mod events;
mod group;
mod keys;
pub mod scan;
mod texture;
mod tracks;
mod video_analysis;

pub use events::{EventAnalysis, labelled_frames};
pub use group::Group;
pub use keys::{cache_keys, join_cached};
pub use texture::TextureAnalysis;
pub use tracks::{TrackAnalysis, warning_about};
pub use video_analysis::{VideoAnalysis, VideoColumn};
