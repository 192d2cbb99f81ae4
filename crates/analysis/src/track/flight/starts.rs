//! The flight tracker's track initiation: tries pairs of free sightings as the starts of flights (ballistic tracks).
//!
//! A sighting is one detection: a centroid and an area in one frame. It is free if it is on no accepted flight.
//! Sightings are given by their index in the scene, and a `slot` is a frame's index in the scene's grids.

use super::candidate::{CERTAIN_SCORE, Flight};
use super::follow::Follower;
use super::grid::{Window, around};
use super::priors::MotionPriors;
use super::scene::Scene;
use itertools::Itertools;
use rayon::prelude::*;

/// How many sightings [`probe`] tries against a whole frame.
const PROBES: usize = 150;
/// The most sightings that are looked at in the search for one sighting's partners.
const MAX_PARTNERS: usize = 4096;
/// The most partners with which [`seed`] grows a flight from one sighting.
const MAX_PAIRS: usize = 300;

/// A follower that may take only the sightings that are on no accepted flight.
pub fn free_follower<'a>(
    scene: &'a Scene,
    priors: &'a MotionPriors,
) -> Follower<'a, impl Fn(usize) -> Option<f64> + 'a> {
    Follower { scene, priors, clutter: |i: usize| (!scene.taken[i]).then(|| scene.free_density[i]) }
}

/// The free sightings of a frame that lie in `window`, and are about the size of `a`.
fn partners<'a>(
    scene: &'a Scene,
    priors: &MotionPriors,
    a: usize,
    slot: usize,
    window: Window,
) -> impl Iterator<Item = usize> + 'a {
    let tolerance = 3.5 * priors.class(scene.log_areas[a]).log_area_sd;
    let alike = move |&b: &usize| !scene.taken[b] && (scene.log_areas[a] - scene.log_areas[b]).abs() < tolerance;
    scene.grids.get(slot).into_iter().flat_map(move |grid| grid.within(window, MAX_PARTNERS)).filter(alike)
}

/// Whether the frame after `b`'s has a third sighting in line. That is far cheaper to ask than to grow
/// a flight, and a strong flight has three in a row somewhere.
fn has_third(scene: &Scene, priors: &MotionPriors, [a, b]: [usize; 2], slot: usize) -> bool {
    let Some(grid) = scene.grids.get(slot + 1) else { return false };
    let class = priors.class(scene.log_areas[b]);
    let velocity = scene.velocity(a, b);
    let from = &scene.sightings[b];
    let frames = (grid.frame - from.frame) as f64;
    let (acceleration, sd) = priors.acceleration(class, velocity);
    let position = [0, 1].map(|axis| from.position()[axis] + (velocity[axis] + acceleration[axis] * frames) * frames);
    partners(scene, priors, b, slot + 1, around(position, (6.0 * class.position_sd + 3.0 * sd) * frames))
        .next()
        .is_some()
}

/// Grows flights from a sample of the free sightings, with any velocity, and returns those beyond doubt. The sample
/// prefers sightings in little clutter.
pub fn probe(scene: &Scene, priors: &MotionPriors) -> Vec<Flight> {
    let free = (0..scene.taken.len()).filter(|&i| !scene.taken[i]).collect_vec();
    let follower = free_follower(scene, priors);
    let best_from = |share: &[usize]| {
        let sample = share.iter().step_by(share.len().div_ceil(4));
        let &a = sample.min_by(|&&a, &&b| scene.free_density[a].total_cmp(&scene.free_density[b]))?;
        // Where chance puts a sighting within the noise of any path, no path stands out.
        if scene.free_density[a].exp() * priors.class(scene.log_areas[a]).position_sd.powi(2) > 0.02 {
            return None;
        }
        let slot = scene.slot(a) + 1;
        partners(scene, priors, a, slot, [[f64::MIN; 2], [f64::MAX; 2]])
            .filter(|&b| has_third(scene, priors, [a, b], slot))
            .filter_map(|b| follower.grow(&[a, b], CERTAIN_SCORE))
            .max_by(|a, b| a.score.total_cmp(&b.score))
    };
    free.par_chunks(free.len().div_ceil(PROBES).max(1)).filter_map(best_from).collect()
}

/// Grows flights from every free sighting, with the velocities that the prior has seen. The second sighting is at most
/// `max_gap` frames later. With a `max_gap` of 0, a start needs three sightings in a row.
pub fn seed(scene: &Scene, priors: &MotionPriors, min_score: f64, max_gap: usize) -> Vec<Flight> {
    let Some(velocities) = &priors.velocities else { return vec![] };
    let follower = free_follower(scene, priors);
    let mut found = Vec::new();
    // Each sighting's successor on a flight found so far, and whether the sighting is settled beyond doubt.
    let mut next = vec![usize::MAX; scene.taken.len()];
    let mut settled = scene.taken.clone();
    for (slot, grid) in scene.grids.iter().enumerate() {
        for later in (slot + 1..scene.grids.len()).take(max_gap.max(1)) {
            let frames = (scene.grids[later].frame - grid.frame) as f64;
            let next_so_far = &next;
            let is_settled = &settled;
            let follower = &follower;
            let flights_from = |a: usize| {
                let from = scene.sightings[a].position();
                let window = velocities.window.map(|corner| [0, 1].map(|axis| from[axis] + corner[axis] * frames));
                partners(scene, priors, a, later, window)
                    .filter(move |&b| {
                        !is_settled[b] && next_so_far[a] != b && velocities.kernel_density(scene.velocity(a, b)) > 0.0
                    })
                    .take(MAX_PAIRS)
                    .filter(move |&b| max_gap > 0 || has_third(scene, priors, [a, b], later))
                    .filter_map(move |b| follower.grow(&[a, b], min_score))
            };
            let open = grid.members.clone().filter(|&a| !settled[a]).collect_vec();
            let flights: Vec<Flight> = open.into_par_iter().with_min_len(16).flat_map_iter(flights_from).collect();
            for flight in flights {
                flight.members().tuple_windows().for_each(|(a, b)| next[a] = b);
                if flight.score > 2.0 * CERTAIN_SCORE {
                    flight.clean().for_each(|i| settled[i] = true);
                }
                found.push(flight);
            }
        }
    }
    found
}
