//! What the reader of each video format returns, and the checks that those readers share.

use super::stamp::Stamp;
use super::ticks::always_increase;
use super::timing::{Clock, Rate};
use anyhow::{Result, bail, ensure};
use framelake_analysis::image::Image;
use itertools::{EitherOrBoth, Itertools};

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

    /// A reader of consecutive frames, which have these times in seconds, if any. Times count as a camera's stamps.
    pub fn of_images(images: impl Iterator<Item = Result<Image>> + 'static, times: Option<Vec<f64>>) -> Result<Self> {
        let Some(times) = times else {
            let frame = |(tick, image): (i64, Result<Image>)| {
                Ok(Frame { image: image?, stamp: Stamp { tick, ..Stamp::default() } })
            };
            return Ok(Self::untimed((0..).zip(images).map(frame)));
        };
        ensure!(times.iter().all(|time| time.is_finite()) && always_increase(&times), "its times must always increase");
        let count = times.len();
        let stamps = Clock::Camera.ticks(&times).into_iter().zip(times);
        let frame = move |pair: EitherOrBoth<Result<Image>, (i64, f64)>| match pair {
            EitherOrBoth::Both(image, (tick, time)) => {
                Ok(Frame { image: image?, stamp: Stamp { tick, stamp_s: Some(time), ..Stamp::default() } })
            }
            EitherOrBoth::Left(image) => image.and_then(|_| bail!("it has more frames than its {count} times")),
            EitherOrBoth::Right(_) => bail!("it has fewer frames than its {count} times"),
        };
        Ok(Self::new(Rate::new(Clock::Camera, None), vec![], images.zip_longest(stamps).map(frame)))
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
