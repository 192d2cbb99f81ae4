//! A backlit shattered-pellet shot, with the truth about every fragment.

mod backdrop;
mod shard;
pub mod wall;

use crate::image::{Image, Shape};
use crate::mask::Mask;
use anyhow::{Result, ensure};
use backdrop::Backdrop;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::Serialize;
use shard::Shard;

const BLACK_LEVEL: f32 = 64.0;
const READ_NOISE: f32 = 6.0;
/// Counts for each photoelectron, which sets the shot noise.
const GAIN: f32 = 0.15;

#[derive(Debug, Clone)]
pub struct Settings {
    pub seed: u64,
    pub width: u32,
    pub height: u32,
    pub frames: u32,
    pub fragments: u32,
    pub fps: f64,
    pub exposure_s: f64,
    pub mm_per_px: f64,
    pub mean_diameter_mm: f64,
    pub speed_m_s: f64,
    /// Speeds are uniform within this share of the mean, either way.
    pub speed_spread: f64,
    /// 0 is to the right, and positive is upwards.
    pub angle_deg: f64,
    /// Directions are uniform within this angle of the mean, either way.
    pub spread_deg: f64,
    /// Counts above black at the brightest point.
    pub light: f64,
    /// How quickly the light falls off from there. At 0 it is even.
    pub unevenness: f64,
    /// The brightness of an opaque fragment, as a share of the light behind it.
    pub front_light: f64,
    /// The share of the light that a fresh puff of dust takes at its centre.
    pub dust_density: f64,
    pub structure: bool,
}

/// One fragment as it was simulated. Its number is its instance in the true masks.
#[derive(Debug, Serialize)]
pub struct Truth {
    pub fragment: i32,
    pub diameter_mm: f64,
    pub volume_mm3: f64,
    pub speed_m_s: f64,
    pub angle_deg: f64,
    /// The number of frames that have its centre in view.
    pub frames_in_view: usize,
}

pub struct Shot {
    pub settings: Settings,
    pub shape: Shape,
    shards: Vec<Shard>,
    backdrop: Backdrop,
}

impl Settings {
    /// Converts metres a second to pixels a frame.
    fn pixels_per_frame(&self, speed_m_s: f64) -> f64 {
        speed_m_s * 1000.0 / self.mm_per_px / self.fps
    }
}

impl Shot {
    pub fn new(settings: Settings) -> Result<Self> {
        let shape = Shape::new(settings.width, settings.height, 1, 12)?;
        ensure!(settings.frames > 0, "a shot needs at least one frame");
        ensure!(settings.fragments <= 1_000_000, "a shot can have at most 1000000 fragments");
        ensure!((0.0..1.0).contains(&settings.speed_spread), "the spread of speeds must be from 0 to below 1");
        ensure!((0.0..=180.0).contains(&settings.spread_deg), "the spread of directions must be from 0 to 180 degrees");
        ensure!(settings.angle_deg.is_finite(), "the direction must be a number");
        ensure!(settings.exposure_s * settings.fps <= 1.0, "the exposure is longer than the time between frames");
        ensure!((0.0..=10.0).contains(&settings.unevenness), "the unevenness must be from 0 to 10");
        ensure!((0.0..=1.0).contains(&settings.front_light), "the front light must be from 0 to 1");
        ensure!((0.0..=1.0).contains(&settings.dust_density), "the dust's density must be from 0 to 1");
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        let backdrop = Backdrop::new(&settings, &mut rng);
        let shards = (0..settings.fragments).map(|_| Shard::new(&settings, &mut rng)).collect();
        Ok(Self { settings, shape, shards, backdrop })
    }

    /// A frame and its true mask. Frames can be drawn in any order, with the same result.
    pub fn frame(&self, frame: u32) -> (Image, Mask) {
        let Shape { width, height, .. } = self.shape;
        let time = f64::from(frame);
        let lamp = self.backdrop.lamp(&self.settings, time);
        let mut light = self.backdrop.behind_structure(&lamp);
        let outlines = self.shards.iter().map(|shard| shard.draw(&self.settings, time, &lamp, &mut light));
        let mask = Mask::of_instances(width, height, (1..).zip(outlines));

        let mut rng = ChaCha8Rng::seed_from_u64(self.settings.seed);
        rng.set_stream(u64::from(frame) + 1);
        let sense = |signal: f32| {
            let noise = (READ_NOISE * READ_NOISE + GAIN * signal).sqrt() * rng.sample::<f32, _>(StandardNormal);
            (BLACK_LEVEL + signal + noise + 0.5).min(4095.0) as u16
        };
        (Image { shape: self.shape, samples: light.into_iter().map(sense).collect() }, mask)
    }

    pub fn truth(&self) -> impl Iterator<Item = Truth> + '_ {
        (1..).zip(&self.shards).map(|(fragment, shard)| Truth {
            fragment,
            diameter_mm: shard.diameter_mm,
            volume_mm3: std::f64::consts::PI / 6.0 * shard.diameter_mm.powi(3),
            speed_m_s: shard.speed_m_s,
            angle_deg: shard.angle_deg,
            frames_in_view: (0..self.settings.frames)
                .filter(|&frame| shard.in_view(&self.settings, frame.into()))
                .count(),
        })
    }
}
