//! Finds tracks that only link specks of random noise, which line up by chance when there are many.
//!
//! A sighting is one region of one frame's mask. A track is a list of indices into the sightings.

use super::occlusion::Occlusion;
use super::sighting::Sighting;
use crate::stats::median;
use itertools::{Itertools, izip};

/// The largest areas of the classes of specks.
const CLASS_AREAS: [i64; 5] = [1, 2, 4, 8, 16];
/// A class is noise if at least this share of its sightings, and this many in each frame, are on no steady track.
const MIN_STRAY_SHARE: f64 = 0.6;
const MIN_STRAYS_PER_FRAME: usize = 3;
/// A steady track has this many sightings.
const MIN_STEADY_SIGHTINGS: usize = 6;
/// A steady track's step changes by less than this many pixels, as a median. Rounding alone gives a speck up to 1.4.
const MAX_STEP_CHANGE: f64 = 1.5;

/// Whether a track has what chance hardly gives: many sightings, few gaps, even steps, and a way into the view or out
/// of it.
fn is_steady(sightings: &[Sighting], members: &[usize], occlusion: &Occlusion) -> bool {
    let step = |(a, b): (&Sighting, &Sighting)| [b.x - a.x, b.y - a.y].map(|along| along / (b.tick - a.tick) as f64);
    let steps = members.iter().map(|&i| &sightings[i]).tuple_windows().map(step);
    let changes = steps.tuple_windows().map(|(a, b)| (b[0] - a[0]).hypot(b[1] - a[1]));
    members.len() >= MIN_STEADY_SIGHTINGS
        && 4 * occlusion.missed.len() <= members.len()
        && !(occlusion.is_born && occlusion.vanishes)
        && median(changes).is_some_and(|change| change < MAX_STEP_CHANGE)
}

/// For each track, whether it is not steady, and of a size at which most of the video's regions are noise.
pub fn chance_tracks(sightings: &[Sighting], tracks: &[Vec<usize>], occlusions: &[Occlusion]) -> Vec<bool> {
    let class_of = |area: i64| CLASS_AREAS.iter().position(|&largest| area <= largest);
    let steady =
        izip!(tracks, occlusions).map(|(members, occlusion)| is_steady(sightings, members, occlusion)).collect_vec();
    let mut totals = [0; CLASS_AREAS.len()];
    let mut strays = [0; CLASS_AREAS.len()];
    for sighting in sightings {
        if let Some(class) = class_of(sighting.area) {
            totals[class] += 1;
            strays[class] += usize::from(sighting.track_index().is_none_or(|track| !steady[track]));
        }
    }
    let frames = sightings.chunk_by(|a, b| a.frame == b.frame).count();
    let is_noisy = |class: usize| {
        strays[class] >= MIN_STRAYS_PER_FRAME * frames && strays[class] as f64 >= MIN_STRAY_SHARE * totals[class] as f64
    };
    let is_chance = |(occlusion, is_steady): (&Occlusion, bool)| {
        !is_steady && class_of(occlusion.area as i64).is_some_and(is_noisy)
    };
    occlusions.iter().zip(steady).map(is_chance).collect()
}
