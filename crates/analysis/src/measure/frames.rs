//! A video's frames as measuring sees them: whether each is used, when it was taken, and its mask split into sightings,
//! which are its connected regions or instances.

use super::selection::Selection;
use super::sighting::Sighting;
use super::silhouettes;
use crate::mask::Mask;
use crate::stats::median;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Whether a frame is measured, or why it is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Used,
    /// The frame is selected, but has no mask.
    Unlabelled,
    /// The user has left the frame out.
    Excluded,
    /// The frame lies before or after the user's window of frames.
    OutsideWindow,
}

/// One frame of the video that is being measured.
pub struct Frame {
    pub frame: i64,
    /// The time in frame periods, which also counts the frames that the camera dropped.
    pub tick: i64,
    pub time_s: Option<f64>,
    pub exposure_s: Option<f64>,
    pub state: State,
    /// Whether a user has corrected the frame's mask.
    pub corrected: bool,
    /// Mask area beyond the region of interest.
    pub(super) area_outside_roi: f64,
    width: u32,
    /// The pixel runs of all regions, sorted, each with the index of its sighting.
    pub(super) runs: Vec<(Range<u32>, usize)>,
}

impl Frame {
    /// Makes a frame with no mask yet: it is unlabelled, unless the selection leaves it out.
    pub fn new(frame: i64, tick: i64, time_s: Option<f64>, exposure_s: Option<f64>, selection: &Selection) -> Self {
        let state = match () {
            () if !selection.window.contains(&frame) => State::OutsideWindow,
            () if selection.excluded.iter().any(|range| range.contains(&frame)) => State::Excluded,
            () => State::Unlabelled,
        };
        Self { frame, tick, time_s, exposure_s, state, corrected: false, area_outside_roi: 0.0, width: 0, runs: vec![] }
    }

    /// Crops the frame's mask to the region of interest and adds its regions to `sightings`, unless the frame is left
    /// out.
    pub fn observe(&mut self, video: &str, whole: &Mask, selection: &Selection, sightings: &mut Vec<Sighting>) {
        if self.state != State::Unlabelled {
            return;
        }
        // An object in two classes would otherwise count twice.
        let joined = whole.classes().next().map(|_| whole.clone().with_class(None));
        let whole = joined.as_ref().unwrap_or(whole);
        let mask = selection.view.crop(whole);
        let area = |mask: &Mask| mask.parts.iter().map(|part| f64::from(part.runs.area())).sum::<f64>();
        self.state = State::Used;
        self.width = mask.width;
        self.area_outside_roi = area(whole) - area(&mask);
        for (region, runs) in silhouettes::split(&mask, &selection.view) {
            self.runs.extend(runs.iter().map(|run| (run, sightings.len())));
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
                raggedness: runs.by_row(mask.width).count() as f64 / f64::from(region.box_height),
                touches_border: region.touches_border || selection.view.cuts(&runs),
                track: None,
                hidden_area: 0.0,
                own_area: region.area as f64,
                joined_area: 0.0,
                clean: false,
            });
        }
        self.runs.sort_unstable_by_key(|(run, sighting)| (run.start, *sighting));
    }

    /// Cuts the foreground of the mask that this frame has observed into runs, each with the index of its sighting.
    /// Pixels that are not measured have none.
    pub fn attribute(&self, mask: &Mask) -> Vec<(Range<u32>, Option<usize>)> {
        let mut owners = vec![0u32; mask.pixels() as usize];
        for (run, sighting) in &self.runs {
            owners[run.start as usize..run.end as usize].fill(*sighting as u32 + 1);
        }
        let mut pieces = Vec::new();
        for run in mask.foreground().iter() {
            let mut start = run.start;
            for piece in owners[run.start as usize..run.end as usize].chunk_by(u32::eq) {
                let end = start + piece.len() as u32;
                pieces.push((start..end, (piece[0] as usize).checked_sub(1)));
                start = end;
            }
        }
        pieces
    }

    /// The index of the sighting that covers a position in this frame.
    pub(super) fn sighting_at(&self, [x, y]: [f64; 2]) -> Option<usize> {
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
