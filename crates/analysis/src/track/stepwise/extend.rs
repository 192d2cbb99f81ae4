//! Gives open tracks their next sightings. It works in either direction of time.

use super::field::{Field, Neighbours};
use super::noise::{area_cost, deviation, position_cost};
use super::{GATE, MAX_MISSED, Sighting, Track};
use crate::track::assign::{Choices, assign};
use itertools::Itertools;

/// Only the nearest few sightings are candidates, which bounds the work in a crowd.
const CANDIDATES: usize = 6;
/// Taking no sighting costs more than taking any within the gate.
const MISS_COST: f64 = 0.5 * GATE * GATE + 4.0;
/// A sighting this many times its track's usual area is taken to be two objects.
const MERGED: f64 = 1.6;

fn last<'a>(field: &'a Field, track: &Track) -> &'a Sighting {
    &field[track.members[track.members.len() - 1]]
}

/// Removes the tracks that have been unseen for too long to reach `frame`, and returns those
/// worth keeping.
pub fn close_lost(field: &mut Field, open: &mut Vec<Track>, frame: i64) -> Vec<Track> {
    let mut lost = open.extract_if(.., |track| (frame - last(field, track).frame).abs() > MAX_MISSED + 1).collect();
    drop_untrusted(field, &mut lost);
    lost
}

pub fn drop_untrusted(field: &mut Field, tracks: &mut Vec<Track>) {
    for member in tracks.extract_if(.., |track| !track.trusted).flat_map(|track| track.members) {
        field.taken[member] = false;
    }
}

/// Shares the free sightings of `frame` among the open tracks at the least total cost.
pub fn extend(field: &mut Field, open: &mut [Track], frame: i64) {
    let free = field.free(frame).collect_vec();
    let (Some(&first), Some(&end)) = (free.first(), free.last()) else { return };
    let neighbours = field.neighbours(frame);
    let rows = open.iter().map(|track| choices(field, &neighbours, track, frame, first)).collect_vec();
    for (track, column) in open.iter_mut().zip(assign(&rows, end - first + 1)) {
        if let Some(column) = column {
            field.taken[first + column] = true;
            track.members.push(first + column);
            track.trusted = true;
        }
    }
}

/// The two recent sightings from which a track is extrapolated. A merged blob is passed over,
/// since its centre would steer the track on to the other object.
fn baseline<'a>(field: &'a Field, track: &Track) -> (&'a Sighting, &'a Sighting) {
    let recent = track.members.iter().rev().take(5).map(|&i| &field[i]).collect_vec();
    let usual = recent.iter().map(|sighting| sighting.area).sorted_by(f64::total_cmp).collect_vec()[recent.len() / 2];
    // A track has three sightings or more, so at least two are no larger than the median.
    let single = recent.into_iter().filter(|sighting| sighting.area <= MERGED * usual).take(3).collect_vec();
    (single[single.len() - 1], single[0])
}

/// The sightings that a track may take, as offsets from `first`.
fn choices(field: &Field, neighbours: &Neighbours, track: &Track, frame: i64, first: usize) -> Choices {
    let (from, to) = baseline(field, track);
    let span = (to.frame - from.frame) as f64;
    let (vx, vy) = ((to.x - from.x) / span, (to.y - from.y) / span);
    let ahead = (frame - to.frame) as f64;
    let one_step = deviation(field, to, vx.hypot(vy));
    // The gate widens only while the object is unseen, and not while it is inside a blob.
    let sigma = one_step * ((frame - last(field, track).frame).abs() as f64).sqrt();
    let columns = neighbours
        .around([to.x + vx * ahead, to.y + vy * ahead])
        .take_while(|&(_, distance)| distance <= GATE * sigma)
        .take(CANDIDATES)
        .filter_map(|(i, distance)| Some((i - first, position_cost(distance, sigma) + area_cost(to, &field[i], 6.0)?)))
        // Off its line and of another size, a sighting is more likely a merged blob.
        .filter(|&(_, cost)| cost <= position_cost(GATE * sigma, sigma))
        .collect();
    Choices { columns, miss: MISS_COST + position_cost(0.0, one_step) }
}
