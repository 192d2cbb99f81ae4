//! The light that reaches the sensor where there is no fragment.

use super::Settings;
use super::shard::entrance;
use rand::Rng;
use std::f64::consts::TAU;

pub struct Backdrop {
    /// The uneven light, which does not move.
    still: Vec<f32>,
    /// The share of it that passes the dark structure.
    unblocked: Vec<f32>,
    drift_phase: f64,
    /// Each puff of dust: its share of the plume's speed, and its offset across the axis.
    puffs: Vec<(f64, f64)>,
}

impl Backdrop {
    pub fn new(settings: &Settings, rng: &mut impl Rng) -> Self {
        let (width, height) = (f64::from(settings.width), f64::from(settings.height));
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
        let (still, unblocked) = places.map(|place| (brightness(place), passing(place))).unzip();
        let drift_phase = rng.random_range(0.0..TAU);
        let puffs = (0..5).map(|_| (rng.random_range(0.3..0.8), rng.random_range(-0.06..0.06))).collect();
        Self { still, unblocked, drift_phase, puffs }
    }

    /// The light as it would be without the structure.
    pub fn lamp(&self, settings: &Settings, time: f64) -> Vec<f32> {
        let drift = (1.0 + 0.08 * (self.drift_phase + time / 25.0).sin()) as f32;
        let mut light: Vec<f32> = self.still.iter().map(|v| v * drift).collect();
        if settings.dust_density > 0.0 {
            self.add_dust(settings, time, &mut light);
        }
        light
    }

    pub fn behind_structure(&self, lamp: &[f32]) -> Vec<f32> {
        lamp.iter().zip(&self.unblocked).map(|(light, share)| light * share).collect()
    }

    /// Soft clouds that follow the plume more slowly, and thin out as they grow.
    fn add_dust(&self, settings: &Settings, time: f64, light: &mut [f32]) {
        let ([x, y], path) = entrance(settings);
        let (sin, cos) = settings.angle_deg.to_radians().sin_cos();
        for &(pace, offset) in &self.puffs {
            let (along, across) = (pace * settings.pixels_per_frame(settings.speed_m_s) * time, offset * path);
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
