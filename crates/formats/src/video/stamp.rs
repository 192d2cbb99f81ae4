//! The per-frame metadata that every video reader gives, and that a lake stores beside the pixels.

use serde::{Deserialize, Serialize};

/// What is known of a frame besides its pixels. The lake stores it as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// Frame periods since the first frame. The count skips where files or stamps show that frames are missing.
    pub tick: i64,
    /// The frame's number in the camera's recording, or in its file's name.
    pub camera_frame: Option<i64>,
    /// Seconds from the trigger, where that is known, or else from the first frame.
    pub stamp_s: Option<f64>,
    pub exposure_s: Option<f64>,
    /// The name of the file that held this frame alone.
    pub source_file: Option<String>,
}
