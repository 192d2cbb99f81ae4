//! How common each velocity is among the tracks found so far.

use super::grid::Window;
use itertools::Itertools;
use std::f64::consts::TAU;

const CELLS: usize = 64;
/// The chance that a new track is like none of those found.
const STRAY: f64 = 0.01;

pub struct Velocities {
    /// Beyond this, no track was found.
    pub window: Window,
    /// The mean.
    pub speed: f64,
    densities: Vec<f64>,
}

/// The density of a velocity when nothing is known: any direction, and any order of speed.
pub fn blind([x, y]: [f64; 2]) -> f64 {
    1.0 / (TAU * 6.0 * (1.0 + x * x + y * y))
}

impl Velocities {
    /// A kernel estimate from at least one velocity.
    pub fn new(samples: &[[f64; 2]]) -> Self {
        let count = samples.len() as f64;
        let speed = samples.iter().map(|[x, y]| x.hypot(*y)).sum::<f64>() / count;
        let width = (0.3 * speed / count.powf(0.33)).max(0.03 * speed).max(0.1);
        let ends = [0, 1].map(|axis| samples.iter().map(|v| v[axis]).minmax().into_option().unwrap_or_default());
        let window = [ends.map(|end| end.0 - 3.0 * width), ends.map(|end| end.1 + 3.0 * width)];
        let mut densities = vec![0.0; CELLS * CELLS];
        let stride = samples.len().div_ceil(1000);
        for sample in samples.iter().step_by(stride) {
            let [columns, rows] = [0, 1].map(|axis| {
                let cell = (window[1][axis] - window[0][axis]) / CELLS as f64;
                let width = width.max(cell);
                let z = |i: usize| (window[0][axis] + (i as f64 + 0.5) * cell - sample[axis]) / width;
                let near = (0..CELLS).filter(|&i| z(i).abs() < 3.5);
                near.map(|i| (i, (-0.5 * z(i) * z(i)).exp() / (width * TAU.sqrt()))).collect_vec()
            });
            for (&(row, a), &(column, b)) in rows.iter().cartesian_product(&columns) {
                densities[row * CELLS + column] += a * b * stride as f64 / count;
            }
        }
        Self { window, speed, densities }
    }

    /// 0 for a velocity like none that was found.
    pub fn familiar(&self, velocity: [f64; 2]) -> f64 {
        let [low, high] = self.window;
        let [x, y] = [0, 1].map(|axis| (velocity[axis] - low[axis]) / (high[axis] - low[axis]) * CELLS as f64);
        let inside = |at: f64| (0.0..CELLS as f64).contains(&at);
        if inside(x) && inside(y) { self.densities[y as usize * CELLS + x as usize] } else { 0.0 }
    }

    pub fn density(&self, velocity: [f64; 2]) -> f64 {
        (1.0 - STRAY) * self.familiar(velocity) + STRAY * blind(velocity)
    }
}
