//! A hot spot: one detection in one infrared frame, with the temperatures inside it.

use crate::boxes::{Detection, Rect};
use crate::image::Image;
use crate::image::thermal::Calibration;
use crate::mask::inside::PixelStats;
use crate::track::iou::TimedBox;
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// A row of the `hot_spots` table. `x` and `y` are the box's centre, `peak` and `mean` are in counts, and the fields
/// that end in `_c` are in degrees Celsius.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HotSpot {
    pub video: String,
    pub frame: i64,
    pub tick: i64,
    pub time_s: Option<f64>,
    pub event: i64,
    pub class: String,
    pub score: Option<f64>,
    pub x: f64,
    pub y: f64,
    pub box_x: f64,
    pub box_y: f64,
    pub box_width: f64,
    pub box_height: f64,
    pub area: f64,
    pub peak: Option<i64>,
    pub peak_x: Option<i64>,
    pub peak_y: Option<i64>,
    pub mean: Option<f64>,
    pub peak_c: Option<f64>,
    pub mean_c: Option<f64>,
}

/// When a frame was taken.
#[derive(Clone, Copy)]
pub struct FrameTime {
    pub frame: i64,
    /// The time in frame periods, which also counts the frames that the camera dropped.
    pub tick: i64,
    pub time_s: Option<f64>,
}

impl HotSpot {
    /// Measures a detection in its frame. `event` is 0 until the hot spot is linked.
    pub fn new(
        video: &str,
        at: FrameTime,
        found: &Detection,
        image: &Image,
        calibration: Option<Calibration>,
    ) -> Result<Self> {
        let pixels = found.pixels(image.shape.width, image.shape.height)?;
        let inside = PixelStats::of(image, &pixels, calibration);
        let Rect { x: box_x, y: box_y, width: box_width, height: box_height } = found.rect;
        let [x, y] = found.rect.centre();
        Ok(Self {
            video: video.into(),
            frame: at.frame,
            tick: at.tick,
            time_s: at.time_s,
            event: 0,
            class: found.class.clone(),
            score: found.score,
            x,
            y,
            box_x,
            box_y,
            box_width,
            box_height,
            area: found.area,
            peak: inside.max,
            peak_x: inside.max_x,
            peak_y: inside.max_y,
            mean: inside.mean,
            peak_c: inside.max_c,
            mean_c: inside.mean_c,
        })
    }

    /// The hot spot as the box tracker takes it.
    pub(super) fn timed_box(&self) -> TimedBox<'_> {
        TimedBox {
            frame: self.frame,
            tick: self.tick,
            class: &self.class,
            x: self.x,
            y: self.y,
            width: self.box_width,
            height: self.box_height,
        }
    }
}
