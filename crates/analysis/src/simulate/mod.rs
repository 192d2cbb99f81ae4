//! Simulates a backlit video of a shattered pellet, with the ground truth about every fragment. [`wall`] simulates
//! infrared videos.

mod backdrop;
mod fragment;
pub mod realistic;
mod settings;
pub mod wall;

pub use settings::{Realism, Settings};

use crate::image::{Image, Shape};
use crate::mask::{Mask, Runs};
use anyhow::{Result, ensure};
use backdrop::Backdrop;
use fragment::Fragment;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use realistic::video::{Flight, Video};
use serde::Serialize;

/// The count of a pixel that gets no light.
const BLACK_LEVEL: f32 = 64.0;
/// The standard deviation of a dark pixel, in counts.
const READ_NOISE: f32 = 6.0;
/// Counts for each photoelectron, which sets the shot noise.
const GAIN: f32 = 0.15;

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

/// A simulated 12-bit video, whose frames are drawn on demand.
pub struct Shot {
    pub settings: Settings,
    pub shape: Shape,
    scene: Scene,
}

enum Scene {
    /// Flat, opaque polygons in smooth light.
    Plain(Vec<Fragment>, Backdrop),
    Realistic(Box<Video>),
}

impl Shot {
    /// Checks the settings, and draws the lighting and the fragments from their seed.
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
        let fragments: Vec<_> = (0..settings.fragments).map(|_| Fragment::new(&settings, &mut rng)).collect();
        let scene = match settings.realism {
            Some(realism) => {
                ensure!((0.0..=4.0).contains(&realism.defocus_px), "the defocus must be from 0 to 4 pixels");
                ensure!((0.0..=1.0).contains(&realism.drop_share), "the share of drops must be from 0 to 1");
                ensure!((0.0..=1.0).contains(&realism.break_up), "the share that breaks up must be from 0 to 1");
                Scene::Realistic(Box::new(Video::new(&settings, realism, &fragments, &mut rng)))
            }
            None => Scene::Plain(fragments, backdrop),
        };
        Ok(Self { settings, shape, scene })
    }

    /// Renders a frame and its true mask. Frames can be rendered in any order, with the same result.
    pub fn frame(&self, frame: u32) -> (Image, Mask) {
        let mut rng = ChaCha8Rng::seed_from_u64(self.settings.seed);
        rng.set_stream(u64::from(frame) + 1);
        let (samples, outlines) = match &self.scene {
            Scene::Plain(fragments, backdrop) => self.plain_frame(fragments, backdrop, frame.into(), &mut rng),
            Scene::Realistic(video) => video.frame(&self.settings, frame, &mut rng),
        };
        let mask = Mask::of_instances(self.shape.width, self.shape.height, (1..).zip(outlines));
        (Image { shape: self.shape, samples }, mask)
    }

    /// The counts of a plain frame, and each fragment's silhouette.
    fn plain_frame(
        &self,
        fragments: &[Fragment],
        backdrop: &Backdrop,
        time: f64,
        rng: &mut impl Rng,
    ) -> (Vec<u16>, Vec<Runs>) {
        let lamp = backdrop.lamp(&self.settings, time);
        let mut light = backdrop.behind_structure(&lamp);
        let outlines =
            fragments.iter().map(|fragment| fragment.draw(&self.settings, time, &lamp, &mut light)).collect();
        let sense = |signal: f32| {
            let noise = (READ_NOISE * READ_NOISE + GAIN * signal).sqrt() * rng.sample::<f32, _>(StandardNormal);
            (BLACK_LEVEL + signal + noise + 0.5).min(4095.0) as u16
        };
        (light.into_iter().map(sense).collect(), outlines)
    }

    /// The ground truth about each fragment. The intact pellet, and what breaks up, are only in the masks.
    pub fn truth(&self) -> Vec<Truth> {
        let settings = &self.settings;
        let of_plain = |(number, fragment): (i32, &Fragment)| Truth {
            fragment: number,
            diameter_mm: fragment.diameter_mm,
            volume_mm3: std::f64::consts::PI / 6.0 * fragment.diameter_mm.powi(3),
            speed_m_s: fragment.speed_m_s,
            angle_deg: fragment.angle_deg,
            frames_in_view: (0..settings.frames).filter(|&frame| fragment.in_view(settings, frame.into())).count(),
        };
        let of_realistic = |(number, flight): (i32, &Flight)| {
            let [right, down] = flight.velocity.map(f64::from);
            flight.is_fragment.then(|| Truth {
                fragment: number,
                diameter_mm: flight.diameter() * settings.mm_per_px,
                volume_mm3: flight.volume() * settings.mm_per_px.powi(3),
                speed_m_s: right.hypot(down) / settings.pixels_per_frame(1.0),
                angle_deg: (-down).atan2(right).to_degrees(),
                frames_in_view: flight.frames_in_view(settings).len(),
            })
        };
        match &self.scene {
            Scene::Plain(fragments, _) => (1..).zip(fragments).map(of_plain).collect(),
            Scene::Realistic(video) => (1..).zip(&video.flights).filter_map(of_realistic).collect(),
        }
    }
}
