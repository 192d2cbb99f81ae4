//! The frame-by-frame tracker's noise model: its gate, and the costs of associating a sighting with a track.
//!
//! A sighting is one detection: a centroid and an area in one frame. The [`Pool`] holds all the video's sightings, and
//! a sighting is free while it is on no track.

use super::pool::Pool;
use crate::track::sighting::Sighting;

/// A sighting may lie this many standard deviations from its predicted position.
pub const GATE: f64 = 4.0;

/// The standard deviation, in pixels, of a prediction one frame ahead. The centre of a large or
/// fast object is less certain: it tumbles, is cut by the border, and feels drag.
pub fn prediction_sd(pool: &Pool, object: &Sighting, speed: f64) -> f64 {
    pool.diffusion_sd.max(1.0).max(0.1 * object.diameter()).hypot(0.01 * speed)
}

/// The negative log-likelihood, up to a constant, of a sighting at `distance` from its predicted position.
pub fn position_cost(distance: f64, sd: f64) -> f64 {
    0.5 * (distance / sd).powi(2) + 2.0 * sd.ln()
}

/// The cost of a change in area, or None if it is by more than the factor `limit`. The cost is
/// capped, since one merge or cut changes an area a great deal.
pub fn area_cost(a: &Sighting, b: &Sighting, limit: f64) -> Option<f64> {
    // The added pixels allow for the coarse areas of tiny objects.
    let change = ((a.area + 2.0) / (b.area + 2.0)).ln().abs();
    (change <= limit.ln()).then(|| (0.5 * (change / 0.3).powi(2)).min(4.0))
}

/// Estimates the standard deviation, in pixels, by which slow objects stray from a straight line in one frame. In a
/// sample of frames, it takes each free sighting that has an unambiguous nearest neighbour in both the frame before and
/// the frame after, and measures how far the three are from constant velocity. Returns 0 unless more than half of the
/// sampled sightings have such neighbours.
pub fn estimate_diffusion(pool: &Pool) -> f64 {
    const SAMPLED_FRAMES: usize = 100;
    let frames = pool.frames();
    let inner: Vec<i64> = frames.windows(3).filter(|w| w[2] - w[0] == 2).map(|w| w[1]).collect();
    let mut residuals = Vec::new();
    let mut tried = 0;
    for &frame in inner.iter().step_by(inner.len().div_ceil(SAMPLED_FRAMES).max(1)) {
        let [before, now, after] = [-1, 0, 1].map(|offset| pool.neighbours(frame + offset));
        for middle in pool.free(frame).map(|i| &pool[i]) {
            tried += 1;
            let spacing = now.around(middle.position()).nth(1).map_or(f64::INFINITY, |(_, distance)| distance);
            // A step of many diameters is flight, or two different specks, and not diffusion.
            let reach = (spacing / 2.0).min(5.0 * middle.diameter().max(2.0));
            let [a, c] =
                [&before, &after].map(|side| side.around(middle.position()).next().filter(|near| near.1 < reach));
            if let (Some((a, _)), Some((c, _))) = (a, c) {
                residuals.push(pool[c].distance(extrapolate(&pool[a], middle)));
            }
        }
    }
    if residuals.len() * 2 <= tried {
        return 0.0;
    }
    // The median length of a two-dimensional normal error is 1.177 standard deviations.
    let middle = residuals.len() / 2;
    *residuals.select_nth_unstable_by(middle, f64::total_cmp).1 / 1.177
}

/// Where the step from `a` to `b` leads when it is taken again.
pub fn extrapolate(a: &Sighting, b: &Sighting) -> [f64; 2] {
    [2.0 * b.x - a.x, 2.0 * b.y - a.y]
}
