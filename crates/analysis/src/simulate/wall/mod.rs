//! Simulates an infrared video of a tokamak's wall, with the ground truth about every hot spot. The video is only
//! drawn, and models no physics.

mod glow;

use crate::boxes::Rect;
use crate::image::{Image, Shape};
use anyhow::{Result, ensure};
use glow::{Glow, SCENE};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// The simulated camera's linear calibration, with 0 °C at a count of 0.
pub const CELSIUS_PER_COUNT: f64 = 0.025;

/// One of two set-ups of wall and camera, between which there is a distribution shift.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Campaign {
    A,
    /// Smaller tiles with warm bolts, duller and softer optics, and a noisier sensor
    B,
}

/// The wall and the camera of one campaign.
struct Machine {
    /// A tile's width and height, in the units of [`SCENE`].
    tile: [f64; 2],
    /// The share of the tiles that have a warm bolt.
    bolts: f64,
    /// The share of a hot spot's heat that reaches the camera.
    transmission: f32,
    /// The share of its light that a pixel gives to each neighbour.
    blur: f32,
    /// The standard deviation of each pixel's noise, in degrees.
    noise: f32,
    /// The standard deviation of each column's fixed offset, in degrees.
    stripes: f32,
}

/// A simulated 16-bit video, whose frames are drawn on demand.
pub struct WallVideo {
    pub shape: Shape,
    pub frames: u32,
    seed: u64,
    machine: Machine,
    /// Each pixel's temperature without events, in degrees Celsius.
    wall: Vec<f32>,
    column_offsets: Vec<f32>,
    glows: Vec<Glow>,
}

/// One hot spot as it was drawn.
pub struct Truth {
    pub event: usize,
    pub class: &'static str,
    pub rect: Rect,
}

impl WallVideo {
    pub fn new(seed: u64, campaign: Campaign, width: u32, height: u32, frames: u32) -> Result<Self> {
        let shape = Shape::new(width, height, 1, 16)?;
        ensure!(width.min(height) >= 32, "an infrared film must be at least 32 pixels each way");
        ensure!((1..=100_000).contains(&frames), "an infrared film has from 1 to 100000 frames");
        let machine = match campaign {
            Campaign::A => {
                Machine { tile: [20.0, 16.0], bolts: 0.0, transmission: 1.0, blur: 0.08, noise: 1.5, stripes: 0.3 }
            }
            Campaign::B => {
                Machine { tile: [13.0, 9.0], bolts: 0.3, transmission: 0.55, blur: 0.22, noise: 5.0, stripes: 4.0 }
            }
        };
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let wall = machine.wall(shape, &mut rng);
        let column_offsets = (0..width).map(|_| machine.stripes * rng.sample::<f32, _>(StandardNormal)).collect();
        let glows = glow::schedule(frames, &mut rng);
        Ok(Self { shape, frames, seed, machine, wall, column_offsets, glows })
    }

    /// Renders a frame and its true hot spots. Frames can be rendered in any order, with the same result.
    pub fn frame(&self, frame: u32) -> (Image, Vec<Truth>) {
        let Shape { width, height, .. } = self.shape;
        let mut heat = self.wall.clone();
        let mut truth = Vec::new();
        let zoom = [f64::from(width) / SCENE[0], f64::from(height) / SCENE[1]];
        for (event, glow) in (1..).zip(&self.glows) {
            let Some(place) = glow.place(frame) else { continue };
            let [x, y, across, down] = std::array::from_fn(|i| place[i] * zoom[i % 2]);
            let [rows, columns] = Rect::around([x, y, 3.0 * across, 3.0 * down]).span(width, height);
            for (row, column) in itertools::iproduct!(rows, columns) {
                let within = [2.0 * (f64::from(column) + 0.5 - x) / across, 2.0 * (f64::from(row) + 0.5 - y) / down];
                heat[(row * width + column) as usize] += self.machine.transmission * glow.heat(frame, within) as f32;
            }
            let edges = Rect::around([x, y, across, down]).clipped(width, height).edges();
            truth.push(Truth {
                event,
                class: glow.class(),
                rect: Rect::between(edges.map(|at| (16.0 * at).round() / 16.0)),
            });
        }
        for stride in [1, width as usize] {
            let sharp = heat.clone();
            for at in stride..heat.len() - stride {
                heat[at] += self.machine.blur * (sharp[at - stride] + sharp[at + stride] - 2.0 * sharp[at]);
            }
        }
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(u64::from(frame) + 1);
        let sense = |(celsius, column): (f32, &f32)| {
            ((celsius + column + self.machine.noise * rng.sample::<f32, _>(StandardNormal)) / CELSIUS_PER_COUNT as f32)
                as u16
        };
        let samples = heat.into_iter().zip(self.column_offsets.iter().cycle()).map(sense).collect();
        (Image { shape: self.shape, samples }, truth)
    }
}

impl Machine {
    /// Draws each pixel's temperature: bowed rows of tiles, each with its own warmth, and warmer towards the divertor.
    fn wall(&self, shape: Shape, rng: &mut ChaCha8Rng) -> Vec<f32> {
        let base = rng.random_range(90.0..130.0);
        let divertor = rng.random_range(20.0..45.0);
        let across = (SCENE[0] / self.tile[0]) as usize + 2;
        let mut tile =
            |_| (rng.random_range(-10.0..10.0), f64::from(rng.random_bool(self.bolts)) * rng.random_range(30.0..90.0));
        let tiles: Vec<(f64, f64)> = (0..across * (2.0 * SCENE[1] / self.tile[1]) as usize).map(&mut tile).collect();
        let at = |pixel: u32| {
            let x = (f64::from(pixel % shape.width) + 0.5) / f64::from(shape.width);
            let y = (f64::from(pixel / shape.width) + 0.5) / f64::from(shape.height);
            let column = x * SCENE[0] / self.tile[0];
            let row = (y + 0.5 * (x - 0.5).powi(2)) * SCENE[1] / self.tile[1];
            let (warmth, bolt) = tiles[row as usize * across + column as usize];
            let dx = (column.fract() - 0.5) * self.tile[0];
            let dy = (row.fract() - 0.5) * self.tile[1];
            let to_gap = (self.tile[0] / 2.0 - dx.abs()).min(self.tile[1] / 2.0 - dy.abs());
            let gap = 18.0 * (-to_gap * to_gap).exp();
            let bolt = bolt * (-(dx * dx + dy * dy) / 8.0).exp();
            (base + divertor * y.powi(3) + warmth - gap + bolt) as f32
        };
        (0..shape.samples() as u32).map(at).collect()
    }
}
