//! Measuring: from one video's masks to its tracks, their sizes and speeds, and the shot's summary. `docs/physics.md`
//! has the definitions.
//!
//! Lengths come out as if a pixel were a millimetre, so a result can be cached while the scale changes.
//!
//! A shot is one video of a pellet that shatters into fragments. A sighting is one region of one frame's mask.

mod doubt;
mod dust;
mod frames;
mod motion;
mod occlusion;
mod selection;
mod shot;
mod sighting;
mod status;
mod tracks;

pub use doubt::Doubt;
pub use frames::{Frame, State};
pub use selection::{Roi, Selection, frame_ranges};
pub use shot::{Shot, smallest_fitted};
pub use sighting::Sighting;
pub use status::Status;
pub use tracks::{Track, sphere};

use crate::track;
use itertools::Itertools;

/// Part of the key of cached results. Raise it whenever a result, or a field of one, changes.
pub const REVISION: u32 = 1;

/// All that is measured in one video.
pub struct Measured {
    pub sightings: Vec<Sighting>,
    pub tracks: Vec<Track>,
    /// One entry for each frame.
    pub doubts: Vec<Doubt>,
    pub shot: Shot,
}

/// Tracks and measures one video. `frames` are all of its frames, in order, `sightings` are what [`Frame::observe`]
/// found in them, and `view` is the region of interest.
pub fn measure(video: &str, frames: &mut [Frame], mut sightings: Vec<Sighting>, view: Roi) -> Measured {
    frames::count_periods(frames);
    sightings.iter_mut().for_each(|sighting| sighting.tick = frames[sighting.frame as usize].tick);
    let members = link(&mut sightings);
    let plume_speed = motion::plume_speed(&sightings, &members);
    let occlusions = occlusion::resolve(frames, &mut sightings, &members, view, plume_speed);
    let tracks = tracks::describe(frames, &sightings, &members, &occlusions, plume_speed);
    let doubts = doubt::doubts(frames, &sightings, &tracks, &occlusions);
    let shot = Shot::new(video, frames, &sightings, &tracks);
    Measured { sightings, tracks, doubts, shot }
}

/// Tracks all sightings but the speckle around dust, and sets their `track`. Returns the indices of each track's
/// sightings.
fn link(sightings: &mut [Sighting]) -> Vec<Vec<usize>> {
    let tracked = dust::speckle(sightings).into_iter().positions(|speckle| !speckle).collect_vec();
    let point = |s: &Sighting| track::Sighting { frame: s.tick, x: s.x, y: s.y, area: s.area as f64 };
    let points = tracked.iter().map(|&i| point(&sightings[i])).collect_vec();
    let numbers = track::link(&points);
    let mut members: Vec<Vec<usize>> = Vec::new();
    for (i, number) in tracked.into_iter().zip(numbers) {
        sightings[i].track = number;
        if let Some(number) = number {
            members.resize(members.len().max(number as usize), vec![]);
            members[number as usize - 1].push(i);
        }
    }
    members
}

#[cfg(test)]
mod tests;
