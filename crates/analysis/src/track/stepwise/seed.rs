//! Starts tracks from free sightings, with no knowledge of their speed or direction.

use super::field::Field;
use super::noise::{area_cost, beyond, deviation, position_cost};
use super::{GATE, Track};

/// A new object's earlier sighting must be among this many nearest free ones.
const CANDIDATES: usize = 32;
/// Three sightings are trusted at once if chance would line them up less often than this.
const CHANCE: f64 = 0.002;

/// Starts tracks on three evenly spaced sightings in a line that end in `frame`, best first.
pub fn triples(field: &mut Field, frame: i64) -> Vec<Track> {
    let (before, after) = (field.neighbours(frame - 2), field.neighbours(frame));
    let mut found = Vec::new();
    for b in field.free(frame - 1) {
        for (rank, (a, step)) in (1..).zip(before.around(field[b].place()).take(CANDIDATES)) {
            let Some(first_change) = area_cost(&field[a], &field[b], 3.0) else { continue };
            let mut ahead = after.around(beyond(&field[a], &field[b]));
            let Some((c, miss)) = ahead.next() else { break };
            let sigma = deviation(field, &field[b], step);
            let Some(second_change) = area_cost(&field[b], &field[c], 3.0).filter(|_| miss <= GATE * sigma) else {
                continue;
            };
            // Among scattered points, the squared ratio of the nearest distance to the next is
            // uniform, and `rank` starting points were at least as close as this one.
            let runner_up = ahead.next().map_or(f64::INFINITY, |(_, distance)| distance);
            let chance = f64::from(rank) * (miss / runner_up).powi(2);
            let slow = rank == 1 && step <= field[b].diameter().max(GATE * sigma);
            // A long step had a larger area in which to find a partner by luck.
            let cost = position_cost(miss, sigma) + first_change + second_change + 2.0 * (step / sigma).ln_1p();
            found.push((cost, Track { members: vec![a, b, c], trusted: slow || chance < CHANCE }));
        }
    }
    best_first(field, found)
}

/// Joins what is left into tracks of two, where the second sighting is about where the first was.
pub fn pairs(field: &mut Field) -> Vec<Track> {
    let mut found = Vec::new();
    for frame in field.frames() {
        let after = field.neighbours(frame + 1);
        for a in field.free(frame) {
            let reach = field[a].diameter().max(GATE * deviation(field, &field[a], 0.0));
            if let Some((b, step)) = after.around(field[a].place()).next()
                && step <= reach
                && area_cost(&field[a], &field[b], 3.0).is_some()
            {
                found.push((step, Track { members: vec![a, b], trusted: true }));
            }
        }
    }
    best_first(field, found)
}

fn best_first(field: &mut Field, mut found: Vec<(f64, Track)>) -> Vec<Track> {
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    found.into_iter().map(|(_, track)| track).filter(|track| field.claim(&track.members)).collect()
}
