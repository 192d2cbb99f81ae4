//! The frame-by-frame tracker's association step: gates and assigns a frame's sightings to the open tracks, and closes
//! lost tracks. Every function works in either direction of time.
//!
//! The pool holds all the video's sightings (detections, each a centroid and an area). A sighting is free while it is
//! on no track. A track is tentative until it is confirmed as more than a chance alignment.

use super::cost::{GATE, area_cost, position_cost, prediction_sd};
use super::pool::{Pool, Track};
use crate::track::assign::{CostRow, assign};
use crate::track::neighbours::Neighbours;
use crate::track::sighting::Sighting;
use itertools::Itertools;

/// A track survives this many frames in a row without a sighting.
const MAX_MISSED: i64 = 2;
/// Only the nearest few sightings are candidates, which bounds the work in a crowd.
const MAX_CANDIDATES: usize = 6;
/// Taking no sighting costs more than taking any within the gate.
const MISS_COST: f64 = 0.5 * GATE * GATE + 4.0;
/// A sighting this many times its track's usual area is taken to be two objects.
const MERGED_AREA_RATIO: f64 = 1.6;

/// The sighting that was last added to a track.
fn latest<'a>(pool: &'a Pool, track: &Track) -> &'a Sighting {
    &pool[track.members[track.members.len() - 1]]
}

/// Removes the tracks that have been unseen for too long to reach `frame`, and returns the confirmed ones.
pub fn close_lost(pool: &mut Pool, open: &mut Vec<Track>, frame: i64) -> Vec<Track> {
    let mut lost = open.extract_if(.., |track| (frame - latest(pool, track).frame).abs() > MAX_MISSED + 1).collect();
    drop_tentative(pool, &mut lost);
    lost
}

/// Removes the tracks that are not confirmed, and frees their sightings.
pub fn drop_tentative(pool: &mut Pool, tracks: &mut Vec<Track>) {
    for member in tracks.extract_if(.., |track| !track.confirmed).flat_map(|track| track.members) {
        pool.taken[member] = false;
    }
}

/// Shares the free sightings of `frame` among the open tracks at the least total cost.
pub fn extend(pool: &mut Pool, open: &mut [Track], frame: i64) {
    let free = pool.free(frame).collect_vec();
    let Some(&first) = free.first() else { return };
    let end = free[free.len() - 1];
    let neighbours = pool.neighbours(frame);
    let rows = open.iter().map(|track| cost_row(pool, &neighbours, track, frame, first)).collect_vec();
    let assignment = assign(&rows, end - first + 1);
    for (track, column) in open.iter_mut().zip(assignment) {
        if let Some(column) = column {
            pool.taken[first + column] = true;
            track.members.push(first + column);
            track.confirmed = true;
        }
    }
}

/// The two recent sightings from which a track is extrapolated. A merged blob is passed over,
/// since its centre would steer the track on to the other object.
fn baseline<'a>(pool: &'a Pool, track: &Track) -> (&'a Sighting, &'a Sighting) {
    let recent = track.members.iter().rev().take(5).map(|&i| &pool[i]).collect_vec();
    let median_area =
        recent.iter().map(|sighting| sighting.area).sorted_by(f64::total_cmp).collect_vec()[recent.len() / 2];
    // A track has three sightings or more, so at least two are no larger than the median.
    let single =
        recent.into_iter().filter(|sighting| sighting.area <= MERGED_AREA_RATIO * median_area).take(3).collect_vec();
    (single[single.len() - 1], single[0])
}

/// A track's row of the cost matrix: the sightings within its gate, as offsets from the index `first`.
fn cost_row(pool: &Pool, neighbours: &Neighbours, track: &Track, frame: i64, first: usize) -> CostRow {
    let (from, to) = baseline(pool, track);
    let span = (to.frame - from.frame) as f64;
    let vx = (to.x - from.x) / span;
    let vy = (to.y - from.y) / span;
    let ahead = (frame - to.frame) as f64;
    let one_step = prediction_sd(pool, to, vx.hypot(vy));
    // The gate widens only while the object is unseen, and not while it is inside a blob.
    let sigma = one_step * ((frame - latest(pool, track).frame).abs() as f64).sqrt();
    let columns = neighbours
        .around([to.x + vx * ahead, to.y + vy * ahead])
        .take_while(|&(_, distance)| distance <= GATE * sigma)
        .take(MAX_CANDIDATES)
        .filter_map(|(i, distance)| Some((i - first, position_cost(distance, sigma) + area_cost(to, &pool[i], 6.0)?)))
        // Off its line and of another size, a sighting is more likely a merged blob.
        .filter(|&(_, cost)| cost <= position_cost(GATE * sigma, sigma))
        .collect();
    CostRow { columns, miss: MISS_COST + position_cost(0.0, one_step) }
}
