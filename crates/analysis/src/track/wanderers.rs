//! Drops the flights that are only pieces of wandering paths.

use super::{PLUME, Sighting, owners};
use itertools::Itertools;

/// A chain that no single flight explains is a wanderer, and flights within it are only pieces of
/// its path. Where wanderers are the rule, only a much faster plume is believed.
pub fn drop_from(sightings: &[Sighting], mut flights: Vec<Vec<usize>>, chains: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (owners, mut wanders) = (owners(sightings, &flights), vec![false; sightings.len()]);
    let (mut wandered, mut steps) = (0.0, 0);
    for chain in chains {
        let explained = chain.iter().filter_map(|&i| owners[i]).counts().into_values().max().unwrap_or(0);
        if chain.len() - explained > 2 {
            chain.iter().for_each(|&i| wanders[i] = true);
            wandered += chain.windows(2).map(|pair| speed(sightings, pair)).sum::<f64>();
            steps += chain.len() - 1;
        }
    }
    flights.retain(|flight| 2 * flight.iter().filter(|&&i| wanders[i]).count() < flight.len());
    if steps > flights.iter().map(Vec::len).sum() {
        flights.retain(|flight| {
            speed(sightings, flight) > 3.0 * wandered / steps as f64 && is_straight(sightings, flight)
        });
        if flights.iter().filter(|flight| flight.len() >= 5).count() < PLUME {
            flights.clear();
        }
    }
    flights
}

/// Pixels a frame, from the first member to the last.
fn speed(sightings: &[Sighting], members: &[usize]) -> f64 {
    let (first, last) = (&sightings[members[0]], &sightings[members[members.len() - 1]]);
    first.distance(last.place()) / (last.frame - first.frame) as f64
}

/// Whether most steps are within 5% of the mean one.
fn is_straight(sightings: &[Sighting], members: &[usize]) -> bool {
    let velocity = |a: usize, b: usize| {
        let (a, b) = (&sightings[a], &sightings[b]);
        [b.x - a.x, b.y - a.y].map(|step| step / (b.frame - a.frame) as f64)
    };
    let [x, y] = velocity(members[0], members[members.len() - 1]);
    let is_near = |[u, v]: [f64; 2]| (u - x).hypot(v - y) < 0.05 * x.hypot(y);
    2 * members.windows(2).filter(|pair| is_near(velocity(pair[0], pair[1]))).count() >= members.len()
}
