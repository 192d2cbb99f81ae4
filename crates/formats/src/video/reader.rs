//! What the reader of each video format returns, and the checks that those readers share.

use super::stamp::Stamp;
use super::timing::{Clock, Rate};
use anyhow::{Result, ensure};
use framelake_analysis::image::Image;

/// The most frames in one video. The times of all frames are held in memory.
const MAX_FRAMES: u64 = 10_000_000;

/// Refuses a count of frames above the limit, before anything is allocated for it.
pub fn check_length(frames: u64) -> Result<()> {
    ensure!(frames <= MAX_FRAMES, "it has or states {frames} frames, and the limit is {MAX_FRAMES}: save it in parts");
    Ok(())
}

/// A decoded frame with its stamp: its number, time and exposure.
pub struct Frame {
    pub image: Image,
    pub stamp: Stamp,
}

/// An open video of any format: its metadata, and an iterator that decodes its frames in order.
pub struct VideoReader {
    pub rate: Rate,
    /// A pixel's width over its height, if the file says that they differ.
    pub pixel_aspect: Option<f64>,
    /// What the user should know about how the file was read.
    pub notes: Vec<String>,
    pub frames: Box<dyn Iterator<Item = Result<Frame>>>,
}

impl VideoReader {
    pub(super) fn new(rate: Rate, notes: Vec<String>, frames: impl Iterator<Item = Result<Frame>> + 'static) -> Self {
        Self { rate, pixel_aspect: None, notes, frames: Box::new(frames) }
    }

    /// A reader of frames that have neither times nor a rate.
    pub(super) fn untimed(frames: impl Iterator<Item = Result<Frame>> + 'static) -> Self {
        Self::new(Rate::new(Clock::None, None), vec![], frames)
    }
}

/// Whether pixels with this ratio of width to height are square but for rounding.
pub(super) fn is_square(aspect: f64) -> bool {
    (aspect - 1.0).abs() <= 0.005
}
