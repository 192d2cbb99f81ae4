//! Training samples for the built-in model: small frames with their video's background, each under its own conditions.

use super::body::{Body, Pose};
use super::conditions::Conditions;
use super::dust::Dust;
use super::plane::Plane;
use super::random::Draw;
use super::stage::{Moment, Stage};
use crate::mask::Runs;
use crate::stats::parks;
use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The loss weight of a pixel that is near no small object.
const BASE_WEIGHT: u8 = 8;
/// A smaller object that has not moved from where the background shows it cannot be told from dirt, and is not marked.
const MIN_RESTING_DIAMETER: f32 = 14.0;

/// One square sample, row by row.
pub struct Crop {
    pub image: Vec<u16>,
    /// The median of the video's frames. It is 0 for a still, which has none.
    pub background: Vec<u16>,
    /// 1 in the sharp silhouettes at mid-exposure, and else 0.
    pub mask: Vec<u8>,
    /// Each pixel's weight in the loss. A small object is nothing to the IoU, but is one of the count.
    pub weights: Vec<u8>,
}

impl Crop {
    /// Draws the sample of a seed.
    pub fn random(seed: u64, side: usize) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut conditions = Conditions::random(rng);
        let is_still = rng.random_bool(0.12);
        let has_slow_objects = !is_still && rng.random_bool(0.12);
        if is_still {
            conditions.spots = 0.0;
        }
        let stage = Stage::random([side; 2], conditions, rng);
        let bodies = scatter(side as f32, &stage.conditions, has_slow_objects, rng);
        let moment = stage.moment([0.0; 2], rng);
        let (light, silhouettes) = stage.render(&moment, bodies.iter().map(|(body, pose)| (body, *pose)));

        // Where objects are slow, the background has them too, or has them where they were before.
        let mut ghosts = Vec::new();
        let mut mask = vec![0; side * side];
        let mut weights = vec![BASE_WEIGHT; side * side];
        for ((body, pose), silhouette) in bodies.iter().zip(&silhouettes) {
            let mut is_dirt = false;
            if has_slow_objects && rng.random_bool(0.75) {
                let moved = rng.sometimes(0.6, 0.03, 2.0);
                let step = rng.direction().map(|along| along * moved * body.diameter);
                let centre = [0, 1].map(|axis| pose.centre[axis] + step[axis]);
                let smear = step.map(|step| (step * rng.uniform(0.0, 0.5)).clamp(-12.0, 12.0));
                ghosts.push((body, Pose { centre, smear, time: moved }));
                is_dirt = body.diameter < MIN_RESTING_DIAMETER && moved < 0.5;
            }
            if !is_dirt {
                silhouette.paint(&mut mask, 1);
                raise_weights(&mut weights, side, silhouette, body.diameter);
            }
        }
        let background = if is_still {
            vec![0; side * side]
        } else {
            let usual = Moment { dust: lasting_dust(&stage, moment.dust, rng), ..Moment::default() };
            let (light, _) = stage.render(&usual, ghosts.into_iter());
            stage.sensor.expose(&light, rng.log_uniform(0.22, 0.7), rng)
        };
        Self { image: stage.sensor.expose(&light, 1.0, rng), background, mask, weights }
    }
}

/// Scatters objects over a square, with Parks' sizes and sometimes a large piece, all flying in about one direction.
fn scatter(side: f32, conditions: &Conditions, is_slow: bool, rng: &mut impl Rng) -> Vec<(Body, Pose)> {
    let mean = if is_slow { rng.log_uniform(6.0, 40.0) } else { rng.log_uniform(2.5, 18.0) };
    let covered_share = rng.sometimes(0.94, 0.01, 0.4);
    let count = (covered_share * side * side / (1.3 * mean * mean)).ceil().min(250.0) as usize;
    let is_uniform = rng.random_bool(if is_slow { 0.5 } else { 0.1 });
    let mut diameters = (0..count)
        .map(|_| mean * if is_uniform { rng.uniform(0.8, 1.2) } else { parks::sample(rng) as f32 })
        .collect_vec();
    if rng.random_bool(if is_slow { 0.45 } else { 0.18 }) {
        diameters.insert(0, rng.log_uniform(25.0, 180.0));
    }
    let blur = if is_slow { 0.0 } else { rng.sometimes(0.75, 0.5, 20.0) };
    let heading = if rng.random_bool(0.5) { [1.0, 0.0] } else { rng.direction() };
    let place = |diameter: f32| {
        let body = Body::random(diameter.clamp(0.8, 180.0), conditions, rng);
        let centre = [(); 2].map(|()| rng.uniform(-4.0, side + 4.0));
        let smear = heading.map(|along| blur * (along + 0.13 * rng.normal()));
        (body, Pose { centre, smear, time: 0.0 })
    };
    diameters.into_iter().map(place).collect()
}

/// The dust that the median keeps: some of this frame's, if it lingers, or else the haze of a plume that lasts.
fn lasting_dust(stage: &Stage, dust: Option<Plane>, rng: &mut impl Rng) -> Option<Plane> {
    let size = stage.scenery.lamp.size();
    let share = rng.log_uniform(0.05, 0.9);
    match dust {
        Some(dust) if rng.random_bool(0.25) => {
            let smooth = dust.gaussian_blur(3.0);
            let coverage = Plane::filled(size, 1.0).gaussian_blur(3.0);
            Some(smooth.zip(&coverage, |depth, coverage| share * depth / coverage))
        }
        _ if rng.random_bool(0.25) => Some(Dust::random(0.6 * share, rng).optical_depth(size, [0.0; 2])),
        _ => None,
    }
}

/// Raises the loss weights on and around a small object. Both sides of its outline gain, so its size gets no bias.
fn raise_weights(weights: &mut [u8], side: usize, silhouette: &Runs, diameter: f32) {
    const REACH: usize = 3;
    let weight = (f32::from(BASE_WEIGHT) * (16.0 / diameter).clamp(1.0, 4.0)) as u8;
    for (row, columns) in silhouette.by_row(side as u32) {
        let left = (columns.start as usize).saturating_sub(REACH);
        let right = (columns.end as usize + REACH).min(side);
        for row in (row as usize).saturating_sub(REACH)..(row as usize + REACH + 1).min(side) {
            weights[row * side + left..row * side + right].iter_mut().for_each(|own| *own = weight.max(*own));
        }
    }
}
