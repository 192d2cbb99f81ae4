//! Looks at the pixels of a few of a video's frames, which between them show nearly every fragment.
//!
//! A sighting is one region of one frame's mask. It is clean if it is neither merged nor cut by the border.

use super::appearance::{Appearance, LightMap};
use super::frames::State;
use super::sighting::most_reliable;
use super::tracking::Tracking;
use crate::image::Image;
use itertools::Itertools;
use std::cmp::Reverse;

/// The most frames of one video that are decoded.
const MAX_FRAMES: usize = 12;
/// A frame is not decoded for less than this share of the fragments.
const MIN_NEW_SHARE: f64 = 0.01;

/// What the pixels show.
pub struct Inspection {
    /// The frames to look at, in order, each with the sightings that are measured in it.
    plan: Vec<(usize, Vec<usize>)>,
    /// How each track looks.
    pub appearances: Vec<Option<Appearance>>,
    /// The light in each frame that was looked at, with the places of the fragments there.
    light: Vec<(LightMap, Vec<[f64; 2]>)>,
}

impl Inspection {
    /// Picks frames by greedy set cover: each shows the most fragments that no earlier choice does.
    pub fn plan(tracking: &Tracking) -> Self {
        let Tracking { frames, sightings, members, .. } = tracking;
        let mut shown = vec![vec![]; frames.len()];
        for track in tracking.fragments() {
            let reliable = most_reliable(sightings, &members[track]).iter().map(|s| s.frame).collect_vec();
            let own = members[track].iter().filter(|&&i| reliable.binary_search(&sightings[i].frame).is_ok());
            own.for_each(|&i| shown[sightings[i].frame as usize].push(i));
        }
        let least = (MIN_NEW_SHARE * tracking.fragments().count() as f64).max(1.0) as usize;
        let mut is_covered = vec![false; members.len()];
        let mut plan = Vec::new();
        while plan.len() < MAX_FRAMES - 1
            && let Some(frame) = (0..frames.len()).max_by_key(|&frame| (shown[frame].len(), Reverse(frame)))
            && shown[frame].len() >= least
        {
            let chosen = std::mem::take(&mut shown[frame]);
            chosen.iter().filter_map(|&i| sightings[i].track_index()).for_each(|track| is_covered[track] = true);
            for others in &mut shown {
                others.retain(|&i| sightings[i].track_index().is_some_and(|track| !is_covered[track]));
            }
            plan.push((frame, chosen));
        }
        // The first frame usually shows the light before any dust has come.
        let first = frames.iter().position(|frame| frame.state == State::Used).filter(|_| !plan.is_empty());
        plan.extend(first.filter(|first| plan.iter().all(|(frame, _)| frame != first)).map(|first| (first, vec![])));
        plan.sort();
        Self { plan, appearances: vec![None; members.len()], light: vec![] }
    }

    pub fn frames(&self) -> Vec<usize> {
        self.plan.iter().map(|(frame, _)| *frame).collect()
    }

    /// Measures one of [`Self::frames`].
    pub fn look(&mut self, tracking: &Tracking, number: usize, image: &Image) {
        let frame = &tracking.frames[number];
        let mut places = Vec::new();
        for &i in self.plan.iter().filter(|(planned, _)| *planned == number).flat_map(|(_, chosen)| chosen) {
            let sighting = &tracking.sightings[i];
            if let Some(track) = sighting.track_index() {
                self.appearances[track] = Appearance::of(image, frame, i, sighting);
            }
            places.push(sighting.place());
        }
        self.light.push((LightMap::of(image, frame), places));
    }

    /// The optical depth of the dust around each fragment that was looked at.
    pub fn dust_depths(&self) -> Vec<f64> {
        LightMap::dust_depths(&self.light)
    }
}
