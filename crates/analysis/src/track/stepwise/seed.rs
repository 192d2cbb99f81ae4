//! The frame-by-frame tracker's track initiation: starts tracks from free sightings, with no prior on their velocity.
//!
//! The pool holds all the video's sightings (detections, each a centroid and an area). A sighting is free while it is
//! on no track.

use super::cost::{GATE, area_cost, extrapolate, position_cost, prediction_sd};
use super::pool::{Pool, Track};

/// A new object's earlier sighting must be among this many nearest free ones.
const MAX_CANDIDATES: usize = 32;
/// Three sightings are confirmed at once if chance would line them up less often than this.
const MAX_CHANCE: f64 = 0.002;

/// Starts tracks on three evenly spaced sightings in a line that end in `frame`, best first.
pub fn triples(pool: &mut Pool, frame: i64) -> Vec<Track> {
    let before = pool.neighbours(frame - 2);
    let after = pool.neighbours(frame);
    let mut found = Vec::new();
    for b in pool.free(frame - 1) {
        for (rank, (a, step)) in (1..).zip(before.around(pool[b].position()).take(MAX_CANDIDATES)) {
            let Some(first_change) = area_cost(&pool[a], &pool[b], 3.0) else { continue };
            let mut ahead = after.around(extrapolate(&pool[a], &pool[b]));
            let Some((c, residual)) = ahead.next() else { break };
            let sigma = prediction_sd(pool, &pool[b], step);
            let Some(second_change) = area_cost(&pool[b], &pool[c], 3.0).filter(|_| residual <= GATE * sigma) else {
                continue;
            };
            // Among scattered points, the squared ratio of the nearest distance to the next is
            // uniform, and `rank` starting points were at least as close as this one.
            let runner_up = ahead.next().map_or(f64::INFINITY, |(_, distance)| distance);
            let chance = f64::from(rank) * (residual / runner_up).powi(2);
            let slow = rank == 1 && step <= pool[b].diameter().max(GATE * sigma);
            // A long step had a larger area in which to find a partner by luck.
            let cost = position_cost(residual, sigma) + first_change + second_change + 2.0 * (step / sigma).ln_1p();
            found.push((cost, Track { members: vec![a, b, c], confirmed: slow || chance < MAX_CHANCE }));
        }
    }
    best_first(pool, found)
}

/// Joins what is left into tracks of two, where the second sighting is about where the first was.
pub fn pairs(pool: &mut Pool) -> Vec<Track> {
    let mut found = Vec::new();
    for frame in pool.frames() {
        let after = pool.neighbours(frame + 1);
        for a in pool.free(frame) {
            let reach = pool[a].diameter().max(GATE * prediction_sd(pool, &pool[a], 0.0));
            if let Some((b, step)) = after.around(pool[a].position()).next()
                && step <= reach
                && area_cost(&pool[a], &pool[b], 3.0).is_some()
            {
                found.push((step, Track { members: vec![a, b], confirmed: true }));
            }
        }
    }
    best_first(pool, found)
}

/// Accepts candidate tracks in order of rising cost, and skips any that shares a sighting with an accepted one.
fn best_first(pool: &mut Pool, mut found: Vec<(f64, Track)>) -> Vec<Track> {
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    found.into_iter().map(|(_, track)| track).filter(|track| pool.claim(&track.members)).collect()
}
