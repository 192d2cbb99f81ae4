//! A thermal event: the summary of the hot spots that were linked into one track.
//!
//! A hot spot is one detection in one infrared frame.

use super::hot_spot::HotSpot;
use crate::stats::median;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A UFO, which is a flying particle, gets further from its start than this many times its own length.
const MIN_UFO_LENGTHS: f64 = 2.0;
/// A UFO also gets further from its start than this many pixels.
const MIN_UFO_PIXELS: f64 = 8.0;

/// A row of the `events` table. The class is a vote of the hot spots, weighted by score, and the `peak` fields describe
/// the first of the hottest ones.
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
    /// The furthest that the event gets from its first position.
    pub travel_px: f64,
    pub speed_px_frame: Option<f64>,
    pub speed_px_s: Option<f64>,
    /// A UFO's direction: 0 is to the right, and positive is upwards.
    pub angle_deg: Option<f64>,
}

impl Event {
    /// Summarises one track's hot spots, which are in order of time and not empty.
    pub(super) fn of(spots: &[&HotSpot]) -> Self {
        let first = spots[0];
        let last = spots[spots.len() - 1];
        let count = spots.len() as f64;
        let distance = |a: &HotSpot, b: &HotSpot| a.timed_box().distance(&b.timed_box());
        let mean = |of: fn(&HotSpot) -> f64| spots.iter().map(|spot| of(spot)).sum::<f64>() / count;
        let votes = spots.iter().map(|spot| (&spot.class, spot.score.unwrap_or(1.0))).into_grouping_map().sum();
        let class = votes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(a.0))).map(|vote| vote.0);
        let hottest = spots.iter().rev().filter(|spot| spot.peak.is_some()).max_by_key(|spot| spot.peak);
        let travel_px = spots.iter().map(|spot| distance(spot, first)).fold(0.0, f64::max);
        let length = median(spots.iter().map(|spot| spot.timed_box().length())).unwrap_or(0.0);
        let is_ufo = spots.len() >= 3 && travel_px > (MIN_UFO_LENGTHS * length).max(MIN_UFO_PIXELS);
        // The path of a still spot is only the jitter of its boxes.
        let path = spots.iter().tuple_windows().map(|(a, b)| distance(a, b)).sum::<f64>();
        let distance_moved = if is_ufo { path } else { distance(last, first) };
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
            speed_px_frame: (last.tick > first.tick).then(|| distance_moved / (last.tick - first.tick) as f64),
            speed_px_s: duration_s.filter(|&seconds| seconds > 0.0).map(|seconds| distance_moved / seconds),
            angle_deg: is_ufo.then(|| (first.y - last.y).atan2(last.x - first.x).to_degrees()),
        }
    }
}
