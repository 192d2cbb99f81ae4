//! A CMOS sensor: shot noise, read noise, fixed-pattern noise, defective pixels, gamma and quantisation.

use super::plane::Plane;
use super::random::Draw;
use rand::Rng;

/// One camera's response to light. Levels are shares of its full range.
pub struct Sensor {
    pub bits: u8,
    /// The exponent with which the camera encodes light. Raw counts have 1.
    gamma: f32,
    /// The electrons that fill a pixel, which set the shot noise.
    full_well: f32,
    read_noise: f32,
    /// The standard deviation of the offset that a whole row gets in each frame.
    row_noise: f32,
    /// Each pixel's gain and black level.
    gains: Plane,
    offsets: Plane,
}

impl Sensor {
    pub fn random(size: [usize; 2], rng: &mut impl Rng) -> Self {
        let black = rng.sometimes(0.75, 0.003, 0.05);
        let gain_spread = rng.sometimes(0.5, 0.003, 0.025);
        let stripes = rng.sometimes(0.5, 0.001, 0.015);
        let columns: Vec<f32> = (0..size[0]).map(|_| stripes * rng.normal()).collect();
        let column_offset = rng.uniform(0.0, 0.15);
        // A uniform number from -1.7 to 1.7 has a variance of 1.
        let gains = Plane::from_fn(size, |x, _| 1.0 + columns[x as usize] + gain_spread * rng.uniform(-1.7, 1.7));
        let mut offsets = Plane::from_fn(size, |x, _| black + column_offset * columns[size[0] - 1 - x as usize]);
        let defects = rng.sometimes(0.3, 2e-5, 4e-4) * offsets.values.len() as f32;
        for _ in 0..defects.round() as usize {
            let at = rng.random_range(0..offsets.values.len());
            offsets.values[at] = rng.uniform(-1.0, 1.0);
        }
        Self {
            bits: if rng.random_bool(0.2) { 8 } else { 12 },
            gamma: if rng.random_bool(0.12) { rng.uniform(0.45, 1.0) } else { 1.0 },
            full_well: rng.log_uniform(2500.0, 50_000.0),
            read_noise: rng.log_uniform(0.0004, 0.005),
            row_noise: rng.sometimes(0.2, 0.0002, 0.002),
            gains,
            offsets,
        }
    }

    /// The counts for some light. `noise` scales the random noise, of which a median of frames has less than 1.
    pub fn expose(&self, light: &Plane, noise: f32, rng: &mut impl Rng) -> Vec<u16> {
        let full = ((1u32 << self.bits) - 1) as f32;
        let mut counts = Vec::with_capacity(light.values.len());
        for row in 0..light.height {
            let row_offset = noise * self.row_noise * rng.normal();
            counts.extend((row * light.width..(row + 1) * light.width).map(|at| {
                let signal = light.values[at] * self.gains.values[at];
                let spread = noise * (signal / self.full_well + self.read_noise * self.read_noise).sqrt();
                let level = (signal + self.offsets.values[at] + row_offset + spread * rng.normal()).clamp(0.0, 1.0);
                (full * if self.gamma == 1.0 { level } else { level.powf(self.gamma) } + 0.5) as u16
            }));
        }
        counts
    }
}
