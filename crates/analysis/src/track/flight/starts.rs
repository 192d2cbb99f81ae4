//! Tries pairs of free sightings as the starts of flights.

use super::CERTAIN;
use super::follow::{Flight, Follower};
use super::grid::{Window, around};
use super::habits::Habits;
use super::scene::Scene;
use itertools::Itertools;
use rayon::prelude::*;

/// How many sightings are tried against a whole frame.
const PROBES: usize = 150;
/// The most sightings that are looked at for one's partner, and the most familiar ones that are tried.
const PARTNERS: usize = 4096;
const PAIRS: usize = 300;

pub fn free_follower<'a>(scene: &'a Scene, habits: &'a Habits) -> Follower<'a, impl Fn(usize) -> Option<f64> + 'a> {
    Follower { scene, habits, chance: |i: usize| (!scene.taken[i]).then(|| scene.spare[i]) }
}

/// The free sightings of a frame that lie in `window`, and are about the size of `a`.
fn partners<'a>(
    scene: &'a Scene,
    habits: &Habits,
    a: usize,
    slot: usize,
    window: Window,
) -> impl Iterator<Item = usize> + 'a {
    let tolerance = 3.5 * habits.class(scene.sizes[a]).size_noise;
    let alike = move |&b: &usize| !scene.taken[b] && (scene.sizes[a] - scene.sizes[b]).abs() < tolerance;
    scene.grids.get(slot).into_iter().flat_map(move |grid| grid.within(window, PARTNERS)).filter(alike)
}

/// Whether the frame after `b`'s has a third sighting in line. That is far cheaper to ask than to grow
/// a flight, and a strong flight has three in a row somewhere.
fn has_third(scene: &Scene, habits: &Habits, [a, b]: [usize; 2], slot: usize) -> bool {
    let Some(grid) = scene.grids.get(slot + 1) else { return false };
    let (class, velocity, from) = (habits.class(scene.sizes[b]), scene.velocity(a, b), &scene.sightings[b]);
    let (frames, (acceleration, sd)) = ((grid.frame - from.frame) as f64, habits.acceleration(class, velocity));
    let place = [0, 1].map(|axis| from.place()[axis] + (velocity[axis] + acceleration[axis] * frames) * frames);
    partners(scene, habits, b, slot + 1, around(place, (6.0 * class.noise + 3.0 * sd) * frames)).next().is_some()
}

/// Tries a sample of the free sightings with every velocity. It prefers those least like their neighbours.
pub fn probe(scene: &Scene, habits: &Habits) -> Vec<Flight> {
    let free = (0..scene.taken.len()).filter(|&i| !scene.taken[i]).collect_vec();
    let follower = free_follower(scene, habits);
    let best_from = |share: &[usize]| {
        let sample = share.iter().step_by(share.len().div_ceil(4));
        let &a = sample.min_by(|&&a, &&b| scene.spare[a].total_cmp(&scene.spare[b]))?;
        // Where chance puts a sighting within the noise of any path, no path stands out.
        if scene.spare[a].exp() * habits.class(scene.sizes[a]).noise.powi(2) > 0.02 {
            return None;
        }
        let slot = scene.slot(a) + 1;
        partners(scene, habits, a, slot, [[f64::MIN; 2], [f64::MAX; 2]])
            .filter(|&b| has_third(scene, habits, [a, b], slot))
            .filter_map(|b| follower.grow(&[a, b], CERTAIN))
            .max_by(|a, b| a.score.total_cmp(&b.score))
    };
    free.par_chunks(free.len().div_ceil(PROBES).max(1)).filter_map(best_from).collect()
}

/// Tries every free sighting with the familiar velocities. With a `longest_gap` of 0, a start needs
/// three sightings in a row.
pub fn seed(scene: &Scene, habits: &Habits, least: f64, longest_gap: usize) -> Vec<Flight> {
    let Some(velocities) = &habits.velocities else { return vec![] };
    let (follower, mut found) = (free_follower(scene, habits), Vec::new());
    // The next sighting on a flight found so far, and whether that flight leaves no doubt.
    let (mut next, mut settled) = (vec![usize::MAX; scene.taken.len()], scene.taken.clone());
    for (slot, grid) in scene.grids.iter().enumerate() {
        for later in (slot + 1..scene.grids.len()).take(longest_gap.max(1)) {
            let frames = (scene.grids[later].frame - grid.frame) as f64;
            let (next_so_far, is_settled, follower) = (&next, &settled, &follower);
            let flights_from = |a: usize| {
                let from = scene.sightings[a].place();
                let window = velocities.window.map(|corner| [0, 1].map(|axis| from[axis] + corner[axis] * frames));
                partners(scene, habits, a, later, window)
                    .filter(move |&b| {
                        !is_settled[b] && next_so_far[a] != b && velocities.familiar(scene.velocity(a, b)) > 0.0
                    })
                    .take(PAIRS)
                    .filter(move |&b| longest_gap > 0 || has_third(scene, habits, [a, b], later))
                    .filter_map(move |b| follower.grow(&[a, b], least))
            };
            let open = grid.members.clone().filter(|&a| !settled[a]).collect_vec();
            let flights: Vec<Flight> = open.into_par_iter().with_min_len(16).flat_map_iter(flights_from).collect();
            for flight in flights {
                flight.members().tuple_windows().for_each(|(a, b)| next[a] = b);
                if flight.score > 2.0 * CERTAIN {
                    flight.clean().for_each(|i| settled[i] = true);
                }
                found.push(flight);
            }
        }
    }
    found
}
