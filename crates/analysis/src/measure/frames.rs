//! A frame's regions as sightings, and how well the tracks explain them.

use super::merges::Occlusion;
use super::{Selection, Status, Track};
use crate::mask::{Mask, regions};
use crate::stats::median;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Used,
    Unlabelled,
    Excluded,
    OutsideWindow,
}

/// A region within the view, in a frame that is used.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub video: String,
    pub frame: i64,
    pub tick: i64,
    pub time_s: Option<f64>,
    pub region: i32,
    pub x: f64,
    pub y: f64,
    pub area: i64,
    pub equivalent_diameter: f64,
    pub major_axis: f64,
    pub minor_axis: f64,
    pub orientation: f64,
    /// The mean number of pieces in a row of its pixels, which is 1 for a convex shape.
    pub raggedness: f64,
    pub touches_border: bool,
    pub track: Option<i64>,
    /// The area of the other tracks that pass through it.
    pub hidden_area: f64,
    /// Its area without what they are expected to add.
    pub own_area: f64,
    pub clean: bool,
}

impl Sighting {
    pub fn place(&self) -> [f64; 2] {
        [self.x, self.y]
    }

    /// Of a disc that touches another at random, the share (R / (R + r))² is in front of it, and adds nothing.
    pub(super) fn add_guest(&mut self, area: f64) {
        let (guest, host) = (area.sqrt(), (self.area as f64 - area).max(0.0).sqrt());
        self.hidden_area += area;
        self.own_area = (self.own_area - area * (1.0 - (host / (host + guest)).powi(2))).max(0.0);
    }
}

pub struct Frame {
    pub frame: i64,
    pub tick: i64,
    pub time_s: Option<f64>,
    pub exposure_s: Option<f64>,
    pub state: State,
    pub corrected: bool,
    /// Mask area beyond the region of interest.
    pub(super) outside: f64,
    width: u32,
    /// The runs of all regions, sorted, each with its sighting.
    runs: Vec<(Range<u32>, usize)>,
}

impl Frame {
    /// It is unlabelled, or left out by the judgement, until it is given a mask.
    pub fn new(frame: i64, tick: i64, time_s: Option<f64>, exposure_s: Option<f64>, selection: &Selection) -> Self {
        let state = match () {
            () if !selection.window.contains(&frame) => State::OutsideWindow,
            () if selection.excluded.iter().any(|range| range.contains(&frame)) => State::Excluded,
            () => State::Unlabelled,
        };
        Self { frame, tick, time_s, exposure_s, state, corrected: false, outside: 0.0, width: 0, runs: vec![] }
    }

    /// Adds the mask's regions to `sightings`, unless the frame is left out.
    pub fn observe(&mut self, video: &str, whole: &Mask, selection: &Selection, sightings: &mut Vec<Sighting>) {
        if self.state != State::Unlabelled {
            return;
        }
        // An object in two classes would otherwise count twice.
        let joined = whole.classes().next().map(|_| whole.clone().with_class(None));
        let whole = joined.as_ref().unwrap_or(whole);
        let (view, mask) = (selection.view, selection.view.crop(whole));
        let area = |mask: &Mask| mask.parts.iter().map(|part| f64::from(part.runs.area())).sum::<f64>();
        (self.state, self.width, self.outside) = (State::Used, mask.width, area(whole) - area(&mask));
        for (region, runs) in regions::split(&mask) {
            self.runs.extend(runs.iter().map(|run| (run, sightings.len())));
            let [left, top, width, height] =
                [region.box_x, region.box_y, region.box_width, region.box_height].map(|v| v as u32);
            sightings.push(Sighting {
                video: video.into(),
                frame: self.frame,
                tick: self.tick,
                time_s: self.time_s,
                region: region.region,
                x: region.x,
                y: region.y,
                area: region.area,
                equivalent_diameter: region.equivalent_diameter,
                major_axis: region.major_axis,
                minor_axis: region.minor_axis,
                orientation: region.orientation,
                raggedness: runs.by_row(mask.width).count() as f64 / f64::from(height),
                touches_border: left == view.x
                    || top == view.y
                    || left + width == view.x + view.width
                    || top + height == view.y + view.height,
                track: None,
                hidden_area: 0.0,
                own_area: region.area as f64,
                clean: false,
            });
        }
        self.runs.sort_unstable_by_key(|(run, sighting)| (run.start, *sighting));
    }

    /// The sighting that has the pixel at a place in the frame.
    pub(super) fn at(&self, [x, y]: [f64; 2]) -> Option<usize> {
        let offset = y.round() as u32 * self.width + x.round() as u32;
        let (run, sighting) = self.runs[..self.runs.partition_point(|(run, _)| run.start <= offset)].last()?;
        run.contains(&offset).then_some(*sighting)
    }
}

/// Makes ticks proportional to time where the rate changes by whole factors, as it does when every other
/// frame is dropped for a while. Otherwise objects would seem to change speed, and their tracks would break.
pub(super) fn count_periods(frames: &mut [Frame]) {
    let steps = frames.iter().tuple_windows().map(|(a, b)| Some((b.time_s? - a.time_s?, b.tick - a.tick)));
    let Some(steps) = steps.collect::<Option<Vec<_>>>() else { return };
    let periods = || steps.iter().map(|&(seconds, ticks)| seconds / ticks as f64);
    let shortest = periods().fold(f64::MAX, f64::min);
    let Some(period) = median(periods().filter(|&period| period < 1.4 * shortest)) else { return };
    let factors = periods().map(|own| own / period).collect_vec();
    if factors.iter().all(|factor| (factor - factor.round()).abs() < 0.2 && *factor < 100.0) {
        for (i, (factor, (_, ticks))) in factors.iter().zip(&steps).enumerate() {
            frames[i + 1].tick = frames[i].tick.saturating_add(ticks.saturating_mul(factor.round() as i64));
        }
    }
}

/// Where a frame's mask and the tracks disagree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Doubt {
    pub state: State,
    pub corrected: bool,
    /// The share of the mask that no fragment or still object accounts for.
    pub unexplained: f64,
    /// Fragments that were seen before and after, but not here.
    pub missing: i64,
    /// From 0 to 1.
    pub doubt: f64,
}

pub(super) fn doubts(frames: &[Frame], sightings: &[Sighting], tracks: &[Track], passages: &[Occlusion]) -> Vec<Doubt> {
    let (mut areas, mut unexplained) = (vec![0.0; frames.len()], vec![0.0; frames.len()]);
    for sighting in sightings {
        let status = sighting.track.map(|number| tracks[number as usize - 1].status);
        areas[sighting.frame as usize] += sighting.area as f64;
        if !matches!(status, Some(Status::Fragment | Status::Still)) {
            unexplained[sighting.frame as usize] += (sighting.area as f64 - sighting.hidden_area).max(0.0);
        }
    }
    let mut missing = vec![(0, 0.0); frames.len()];
    for (_, passage) in tracks.iter().zip(passages).filter(|(track, _)| track.status == Status::Fragment) {
        for &frame in &passage.missed {
            missing[frame] = (missing[frame].0 + 1, missing[frame].1 + passage.area);
        }
    }
    // Without this, a lone speck in an empty frame would be the most doubtful of all.
    let damping = 1.0 + 0.2 * areas.iter().copied().fold(0.0, f64::max);
    let doubt = |(i, frame): (usize, &Frame)| Doubt {
        state: frame.state,
        corrected: frame.corrected,
        unexplained: unexplained[i] / areas[i].max(1.0),
        missing: missing[i].0,
        doubt: (unexplained[i] + missing[i].1) / (areas[i] + missing[i].1 + damping),
    };
    frames.iter().enumerate().map(doubt).collect_vec()
}
