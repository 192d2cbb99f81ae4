//! Multi-object tracking: links detections from frame to frame into tracks.
//!
//! [`link`] tracks points, such as fragments' centroids, by combining the `flight` and `stepwise` trackers.
//! `docs/tracking.md` has its method and limits. [`iou`] tracks boxes, for thermal events.
//!
//! A sighting is one detection: a centroid and an area in one frame.

pub mod assign;
mod diffusive;
mod flight;
pub mod iou;
mod neighbours;
mod normalise;
mod sighting;
mod stepwise;
mod tracklets;

pub use sighting::Sighting;

use diffusive::MIN_PLUME_FLIGHTS;
use itertools::Itertools;
use sighting::owners;

/// Part of the key of cached results. Raise it whenever [`link`] gives other tracks.
pub const REVISION: u32 = 3;

/// Returns the track of each sighting, numbered from 1 by first appearance, or `None` for a sighting on no track. The
/// order of the input does not matter.
pub fn link(sightings: &[Sighting]) -> Vec<Option<i64>> {
    let key = |&i: &usize| (sightings[i].frame, sightings[i].x, sightings[i].y, sightings[i].area);
    let order = (0..sightings.len())
        .filter(|&i| sightings[i].is_usable())
        .sorted_by(|a, b| key(a).partial_cmp(&key(b)).expect("usable sightings are finite"))
        .collect_vec();
    let sorted = order.iter().map(|&i| sightings[i]).collect();
    let renumbered = normalise::renumber_frames(sorted);
    let scaled = normalise::scale_to_pixels(renumbered);
    let tracks = find_tracks(&scaled);
    let mut numbers = vec![None; sightings.len()];
    for (number, track) in (1..).zip(tracks.iter().sorted_by_key(|track| track[0])) {
        for &member in track {
            numbers[order[member]] = Some(number);
        }
    }
    numbers
}

/// Finds the objects in flight, and then links what is left from frame to frame. `sightings` are sorted by frame.
fn find_tracks(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    let tracklets = tracklets::find(sightings);
    let (resting, moving): (Vec<_>, Vec<_>) =
        tracklets.into_iter().partition(|tracklet| tracklets::is_stationary(sightings, tracklet));
    let candidates = track_remaining(sightings, &resting, flight::find);
    let flights = diffusive::drop_false_flights(sightings, candidates, &moving);
    let mut rest;
    if flights.len() >= MIN_PLUME_FLIGHTS {
        // A plume leaves mostly merged blobs and specks, which line up by chance.
        rest = track_remaining(sightings, &flights, stepwise::find);
        rest.retain(|track| track.len() >= 5 || (track.len() >= 3 && tracklets::is_stationary(sightings, track)));
    } else {
        rest = track_remaining(sightings, &flights, stepwise::find_and_close_gaps);
    }
    [flights, rest].concat()
}

/// Runs the tracker `find` on the sightings that are on none of `tracks`. The result indexes all of `sightings`.
fn track_remaining(
    sightings: &[Sighting],
    tracks: &[Vec<usize>],
    find: fn(&[Sighting]) -> Vec<Vec<usize>>,
) -> Vec<Vec<usize>> {
    let others = owners(sightings, tracks).iter().positions(Option::is_none).collect_vec();
    let found = find(&others.iter().map(|&i| sightings[i]).collect_vec());
    found.into_iter().map(|track| track.into_iter().map(|i| others[i]).sorted_unstable().collect()).collect()
}

#[cfg(test)]
mod tests;
