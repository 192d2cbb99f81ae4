//! From one video's masks to its tracks and its summary. `docs/physics.md` has the definitions.
//!
//! Lengths come out as if a pixel were a millimetre, so a result can be kept while the scale changes.

mod dust;
mod frames;
mod merges;
mod motion;
mod selection;
mod shot;
mod status;
mod tracks;

pub use frames::{Doubt, Frame, Sighting, State};
pub use selection::{Roi, Selection, frame_ranges};
pub use shot::{Shot, smallest_fitted};
pub use status::Status;
pub use tracks::{Track, sphere};

use crate::track;
use itertools::Itertools;

/// Raise it whenever a result, or a field of one, changes.
pub const REVISION: u32 = 1;

pub struct Measured {
    pub sightings: Vec<Sighting>,
    pub tracks: Vec<Track>,
    pub doubts: Vec<Doubt>,
    pub shot: Shot,
}

/// `frames` are all of the video's, in order, and `sightings` are what they observed.
pub fn measure(video: &str, frames: &mut [Frame], mut sightings: Vec<Sighting>, view: Roi) -> Measured {
    frames::count_periods(frames);
    sightings.iter_mut().for_each(|sighting| sighting.tick = frames[sighting.frame as usize].tick);
    let tracked = dust::speckle(&sightings).into_iter().positions(|speckle| !speckle).collect_vec();
    let point = |s: &Sighting| track::Sighting { frame: s.tick, x: s.x, y: s.y, area: s.area as f64 };
    let numbers = track::link(&tracked.iter().map(|&i| point(&sightings[i])).collect_vec());
    let mut members: Vec<Vec<usize>> = Vec::new();
    for (i, number) in tracked.into_iter().zip(numbers) {
        sightings[i].track = number;
        if let Some(number) = number {
            members.resize(members.len().max(number as usize), vec![]);
            members[number as usize - 1].push(i);
        }
    }
    let plume = status::plume_speed(&sightings, &members);
    let passages = merges::resolve(frames, &mut sightings, &members, view, plume);
    let tracks = tracks::describe(frames, &sightings, &members, &passages, plume);
    Measured {
        doubts: frames::doubts(frames, &sightings, &tracks, &passages),
        shot: Shot::new(video, frames, &sightings, &tracks),
        sightings,
        tracks,
    }
}
