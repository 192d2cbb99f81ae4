//! The velocity prior for new ballistic tracks: a kernel density estimate over the tracks found so far, in pixels a
//! frame.

use super::grid::Window;
use itertools::Itertools;
use std::f64::consts::TAU;

/// The density is tabulated on a grid with this many cells along each axis.
const CELLS: usize = 64;
/// The chance that a new track is like none of those found.
const OUTLIER_SHARE: f64 = 0.01;

/// A tabulated probability density of velocities.
pub struct VelocityPrior {
    /// The velocities that the table covers. No track was found beyond them.
    pub window: Window,
    pub mean_speed: f64,
    densities: Vec<f64>,
}

/// The probability density of a velocity when nothing is known: any direction, and any order of speed.
pub fn uninformed([x, y]: [f64; 2]) -> f64 {
    1.0 / (TAU * 6.0 * (1.0 + x * x + y * y))
}

impl VelocityPrior {
    /// Estimates the density from at least one velocity.
    pub fn new(samples: &[[f64; 2]]) -> Self {
        let count = samples.len() as f64;
        let mean_speed = samples.iter().map(|[x, y]| x.hypot(*y)).sum::<f64>() / count;
        let bandwidth = (0.3 * mean_speed / count.powf(0.33)).max(0.03 * mean_speed).max(0.1);
        let ends = [0, 1].map(|axis| samples.iter().map(|v| v[axis]).minmax().into_option().unwrap_or_default());
        let window = [ends.map(|end| end.0 - 3.0 * bandwidth), ends.map(|end| end.1 + 3.0 * bandwidth)];
        let mut densities = vec![0.0; CELLS * CELLS];
        let stride = samples.len().div_ceil(1000);
        for sample in samples.iter().step_by(stride) {
            let [columns, rows] = [0, 1].map(|axis| {
                let cell = (window[1][axis] - window[0][axis]) / CELLS as f64;
                let bandwidth = bandwidth.max(cell);
                let z = |i: usize| (window[0][axis] + (i as f64 + 0.5) * cell - sample[axis]) / bandwidth;
                let near = (0..CELLS).filter(|&i| z(i).abs() < 3.5);
                near.map(|i| (i, (-0.5 * z(i) * z(i)).exp() / (bandwidth * TAU.sqrt()))).collect_vec()
            });
            for (&(row, a), &(column, b)) in rows.iter().cartesian_product(&columns) {
                densities[row * CELLS + column] += a * b * stride as f64 / count;
            }
        }
        Self { window, mean_speed, densities }
    }

    /// The tabulated density, which is 0 for a velocity like none that was found.
    pub fn kernel_density(&self, velocity: [f64; 2]) -> f64 {
        let [low, high] = self.window;
        let [x, y] = [0, 1].map(|axis| (velocity[axis] - low[axis]) / (high[axis] - low[axis]) * CELLS as f64);
        let inside = |at: f64| (0.0..CELLS as f64).contains(&at);
        if inside(x) && inside(y) { self.densities[y as usize * CELLS + x as usize] } else { 0.0 }
    }

    /// The prior density: the kernel estimate, with a small share for outliers so that it is never 0.
    pub fn density(&self, velocity: [f64; 2]) -> f64 {
        (1.0 - OUTLIER_SHARE) * self.kernel_density(velocity) + OUTLIER_SHARE * uninformed(velocity)
    }
}
