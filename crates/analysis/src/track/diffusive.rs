//! Drops false flights: pieces of a diffusive (random-walk) path that happen to look ballistic.
//!
//! A sighting is one detection: a centroid and an area in one frame. A flight is a ballistic track, and a tracklet is a
//! chain of unambiguous links between consecutive frames. Both are lists of indices into the sightings, in order of
//! time.

use super::sighting::{Sighting, owners};
use itertools::Itertools;

/// This many objects in flight make a plume: the fragments of one pellet, flying together.
pub const MIN_PLUME_FLIGHTS: usize = 10;

/// Returns the flights that are not mostly within a diffusive tracklet, which is one that no single flight explains.
/// Where most motion is diffusive, only a much faster plume of straight flights is kept.
pub fn drop_false_flights(
    sightings: &[Sighting],
    mut flights: Vec<Vec<usize>>,
    tracklets: &[Vec<usize>],
) -> Vec<Vec<usize>> {
    let owners = owners(sightings, &flights);
    let mut is_diffusive = vec![false; sightings.len()];
    let mut diffusive_distance = 0.0;
    let mut diffusive_steps = 0;
    for tracklet in tracklets {
        let explained = tracklet.iter().filter_map(|&i| owners[i]).counts().into_values().max().unwrap_or(0);
        if tracklet.len() - explained > 2 {
            tracklet.iter().for_each(|&i| is_diffusive[i] = true);
            diffusive_distance += tracklet.windows(2).map(|pair| speed(sightings, pair)).sum::<f64>();
            diffusive_steps += tracklet.len() - 1;
        }
    }
    flights.retain(|flight| 2 * flight.iter().filter(|&&i| is_diffusive[i]).count() < flight.len());
    if diffusive_steps > flights.iter().map(Vec::len).sum() {
        flights.retain(|flight| {
            speed(sightings, flight) > 3.0 * diffusive_distance / diffusive_steps as f64
                && is_straight(sightings, flight)
        });
        if flights.iter().filter(|flight| flight.len() >= 5).count() < MIN_PLUME_FLIGHTS {
            flights.clear();
        }
    }
    flights
}

/// The speed from the first member to the last, in pixels a frame.
fn speed(sightings: &[Sighting], members: &[usize]) -> f64 {
    let first = &sightings[members[0]];
    let last = &sightings[members[members.len() - 1]];
    first.distance(last.position()) / (last.frame - first.frame) as f64
}

/// Whether at least half of a flight's steps are within 5% of its mean velocity.
fn is_straight(sightings: &[Sighting], members: &[usize]) -> bool {
    let velocity = |a: usize, b: usize| sightings[a].velocity_to(&sightings[b]);
    let [x, y] = velocity(members[0], members[members.len() - 1]);
    let is_near = |[u, v]: [f64; 2]| (u - x).hypot(v - y) < 0.05 * x.hypot(y);
    2 * members.windows(2).filter(|pair| is_near(velocity(pair[0], pair[1]))).count() >= members.len()
}
