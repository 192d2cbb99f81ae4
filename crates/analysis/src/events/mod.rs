//! What a video's boxes tell: its hot spots and thermal events, the frames worth annotating, and how it looks.

mod advice;
mod link;
pub mod shift;

pub use advice::{Advice, advise, doubt};

use crate::boxes::{Detection, Rect};
use crate::image::Image;
use crate::image::thermal::Calibration;
use crate::mask::inside::Inside;
use crate::stats::median;
use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Part of the cache's key. Raise it whenever anything here gives other results.
pub const REVISION: u32 = 1;
/// In one frame. Linking tries many more combinations than tracking does.
pub const MAX_HOT_SPOTS: usize = 500;
/// A UFO gets further from its start than this many times its own length, and at least this many pixels.
const UFO_LENGTHS: f64 = 2.0;
const UFO_PIXELS: f64 = 8.0;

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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub video: String,
    pub event: i64,
    pub class: String,
    pub is_ufo: bool,
    pub hot_spots: i64,
    pub score: Option<f64>,
    pub first_frame: i64,
    pub last_frame: i64,
    pub start_s: Option<f64>,
    pub end_s: Option<f64>,
    pub duration_s: Option<f64>,
    pub peak: Option<i64>,
    pub peak_c: Option<f64>,
    pub peak_frame: Option<i64>,
    pub peak_s: Option<f64>,
    pub x: f64,
    pub y: f64,
    pub mean_area: f64,
    pub max_area: f64,
    pub travel_px: f64,
    pub speed_px_frame: Option<f64>,
    pub speed_px_s: Option<f64>,
    pub angle_deg: Option<f64>,
}

/// When a frame was taken.
#[derive(Clone, Copy)]
pub struct FrameTime {
    pub frame: i64,
    pub tick: i64,
    pub time_s: Option<f64>,
}

pub struct FieldOfView {
    pub width: f64,
    pub height: f64,
    /// The ticks of the frames that a user has left out, in order.
    pub excluded: Vec<i64>,
}

impl FieldOfView {
    /// The frame periods between two ticks in which something should have been seen.
    fn missed(&self, from: i64, to: i64) -> i64 {
        let [before, up_to] = [from, to].map(|tick| self.excluded.partition_point(|&excluded| excluded < tick) as i64);
        to - from - 1 - (up_to - before)
    }
}

impl HotSpot {
    /// It is in no event yet.
    pub fn new(
        video: &str,
        at: FrameTime,
        found: &Detection,
        image: &Image,
        scale: Option<Calibration>,
    ) -> Result<Self> {
        let inside = Inside::of(image, &found.pixels(image.shape.width, image.shape.height)?, scale);
        let (Rect { x: box_x, y: box_y, width: box_width, height: box_height }, [x, y]) =
            (found.rect, found.rect.centre());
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

    fn length(&self) -> f64 {
        self.box_width.max(self.box_height)
    }

    fn distance(&self, other: &Self) -> f64 {
        (self.x - other.x).hypot(self.y - other.y)
    }
}

/// Links one video's hot spots, which are in the order of their frames, and numbers the events from 1 as they start.
pub fn find(spots: &mut [HotSpot], film: &FieldOfView) -> Vec<Event> {
    let chains = link::chains(spots, film);
    for (number, chain) in (1..).zip(&chains) {
        chain.iter().for_each(|&i| spots[i].event = number);
    }
    chains.iter().map(|chain| Event::of(&chain.iter().map(|&i| &spots[i]).collect_vec())).collect()
}

impl Event {
    fn of(spots: &[&HotSpot]) -> Self {
        let (first, last, count) = (spots[0], spots[spots.len() - 1], spots.len() as f64);
        let mean = |of: fn(&HotSpot) -> f64| spots.iter().map(|spot| of(spot)).sum::<f64>() / count;
        let votes = spots.iter().map(|spot| (&spot.class, spot.score.unwrap_or(1.0))).into_grouping_map().sum();
        let class = votes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(a.0))).map(|vote| vote.0);
        let hottest = spots.iter().rev().filter(|spot| spot.peak.is_some()).max_by_key(|spot| spot.peak);
        let travel_px = spots.iter().map(|spot| spot.distance(first)).fold(0.0, f64::max);
        let length = median(spots.iter().map(|spot| spot.length())).unwrap_or(0.0);
        let is_ufo = spots.len() >= 3 && travel_px > (UFO_LENGTHS * length).max(UFO_PIXELS);
        // The path of a still spot is only the jitter of its boxes.
        let path = spots.iter().tuple_windows().map(|(a, b)| a.distance(b)).sum::<f64>();
        let way = if is_ufo { path } else { last.distance(first) };
        let duration_s = last.time_s.zip(first.time_s).map(|(end, start)| end - start);
        Self {
            video: first.video.clone(),
            event: first.event,
            class: class.cloned().unwrap_or_default(),
            is_ufo,
            hot_spots: spots.len() as i64,
            score: spots.iter().map(|spot| spot.score).sum::<Option<f64>>().map(|sum| sum / count),
            first_frame: first.frame,
            last_frame: last.frame,
            start_s: first.time_s,
            end_s: last.time_s,
            duration_s,
            peak: hottest.and_then(|spot| spot.peak),
            peak_c: hottest.and_then(|spot| spot.peak_c),
            peak_frame: hottest.map(|spot| spot.frame),
            peak_s: hottest.and_then(|spot| spot.time_s),
            x: mean(|spot| spot.x),
            y: mean(|spot| spot.y),
            mean_area: mean(|spot| spot.area),
            max_area: spots.iter().map(|spot| spot.area).fold(0.0, f64::max),
            travel_px,
            speed_px_frame: (last.tick > first.tick).then(|| way / (last.tick - first.tick) as f64),
            speed_px_s: duration_s.filter(|&seconds| seconds > 0.0).map(|seconds| way / seconds),
            angle_deg: is_ufo.then(|| (first.y - last.y).atan2(last.x - first.x).to_degrees()),
        }
    }
}
