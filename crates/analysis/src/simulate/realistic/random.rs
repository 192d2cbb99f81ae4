//! The random draws from which the simulator picks its conditions.

use rand::Rng;
use rand_distr::StandardNormal;

/// Short names for the distributions that the simulator uses.
pub trait Draw: Rng + Sized {
    fn uniform(&mut self, low: f32, high: f32) -> f32 {
        self.random_range(low..high)
    }

    /// Draws a number whose logarithm is uniform, so that each factor of ten is as likely.
    fn log_uniform(&mut self, low: f32, high: f32) -> f32 {
        self.uniform(low.ln(), high.ln()).exp()
    }

    fn normal(&mut self) -> f32 {
        self.sample(StandardNormal)
    }

    /// Draws the strength of an effect that is present with this probability: log-uniform if it is, and else 0.
    fn sometimes(&mut self, probability: f64, low: f32, high: f32) -> f32 {
        if self.random_bool(probability) { self.log_uniform(low, high) } else { 0.0 }
    }

    /// Draws a unit vector in the plane.
    fn direction(&mut self) -> [f32; 2] {
        self.uniform(0.0, std::f32::consts::TAU).sin_cos().into()
    }
}

impl<R: Rng> Draw for R {}
