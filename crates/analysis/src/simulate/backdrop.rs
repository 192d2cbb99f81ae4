//! The background of a simulated video of a shattered pellet: the light that reaches the sensor where there is no
//! fragment.
//!
//! The plume is the pellet's fragments as they fly together.

use super::settings::{PlumeAxis, Settings};
use rand::Rng;
use std::f64::consts::TAU;

/// An uneven backlight that drifts in brightness, with dust and a dark structure in front of it.
pub struct Backdrop {
    /// Each pixel's light before drift and dust, in counts.
    backlight: Vec<f32>,
    /// The share of each pixel's light that passes the dark structure.
    unblocked: Vec<f32>,
    drift_phase: f64,
    puffs: Vec<Puff>,
}

/// A soft cloud of dust that follows the plume.
#[derive(Clone, Copy)]
struct Puff {
    /// The puff's speed, as a share of the plume's.
    relative_speed: f64,
    /// The puff's distance from the plume's axis, as a share of the axis' length.
    offset: f64,
}

impl Backdrop {
    pub fn new(settings: &Settings, rng: &mut impl Rng) -> Self {
        let width = f64::from(settings.width);
        let height = f64::from(settings.height);
        let lamp = [rng.random_range(0.4..0.7), rng.random_range(0.35..0.65)];
        let places = (0..settings.width * settings.height)
            .map(|at| (f64::from(at % settings.width) / width, f64::from(at / settings.width) / height));
        let brightness = |(x, y): (f64, f64)| {
            let falloff = -1.2 * (x - lamp[0]).powi(2) - 0.8 * (y - lamp[1]).powi(2);
            (settings.light * (settings.unevenness * falloff).exp()) as f32
        };
        // The structure fills the lower right corner, with an edge a few pixels wide.
        let passing = |(x, y): (f64, f64)| {
            let depth = ((x - 0.72) * width).min((y - 0.7) * height);
            if settings.structure { 1.0 - 0.8 * (0.5 + depth / 6.0).clamp(0.0, 1.0) as f32 } else { 1.0 }
        };
        let (backlight, unblocked) = places.map(|place| (brightness(place), passing(place))).unzip();
        let drift_phase = rng.random_range(0.0..TAU);
        let puffs = (0..5)
            .map(|_| Puff { relative_speed: rng.random_range(0.3..0.8), offset: rng.random_range(-0.06..0.06) })
            .collect();
        Self { backlight, unblocked, drift_phase, puffs }
    }

    /// Each pixel's light at a time, in frames, as it would be without the structure.
    pub fn lamp(&self, settings: &Settings, time: f64) -> Vec<f32> {
        let drift = (1.0 + 0.08 * (self.drift_phase + time / 25.0).sin()) as f32;
        let mut light: Vec<f32> = self.backlight.iter().map(|v| v * drift).collect();
        if settings.dust_density > 0.0 {
            self.add_dust(settings, time, &mut light);
        }
        light
    }

    /// Darkens the result of [`Self::lamp`] where the structure blocks it.
    pub fn behind_structure(&self, lamp: &[f32]) -> Vec<f32> {
        lamp.iter().zip(&self.unblocked).map(|(light, share)| light * share).collect()
    }

    /// Darkens `light` by the puffs, which thin out as they grow.
    fn add_dust(&self, settings: &Settings, time: f64, light: &mut [f32]) {
        let PlumeAxis { entrance: [x, y], length: path } = settings.plume_axis();
        let (sin, cos) = settings.angle_deg.to_radians().sin_cos();
        for &Puff { relative_speed, offset } in &self.puffs {
            let along = relative_speed * settings.pixels_per_frame(settings.speed_m_s) * time;
            let across = offset * path;
            let radius = 0.04 * path + 0.08 * along;
            let density = (settings.dust_density * 0.04 * path / radius) as f32;
            let profile = |size: u32, centre: f64| -> Vec<f32> {
                (0..size).map(|i| (-0.5 * ((f64::from(i) - centre) / radius).powi(2)).exp() as f32).collect()
            };
            let columns = profile(settings.width, x + along * cos + across * sin);
            let rows = profile(settings.height, y - along * sin + across * cos);
            for (row, weight) in light.chunks_exact_mut(columns.len()).zip(rows) {
                for (value, column) in row.iter_mut().zip(&columns) {
                    *value *= 1.0 - density * weight * column;
                }
            }
        }
    }
}
