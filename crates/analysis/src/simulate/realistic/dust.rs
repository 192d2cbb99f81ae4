//! Turbulent dust and mist, which dim the backlight and scatter the front light.

use super::plane::Plane;
use super::random::Draw;
use super::turbulence::Turbulence;
use rand::Rng;

/// A cloud whose optical depth is log-normal, as that of a turbulent flow is, within patches with soft or sharp edges.
pub struct Dust {
    /// The typical optical depth within a patch.
    depth: f32,
    eddies: Turbulence,
    /// The standard deviation of the logarithm of the optical depth.
    intermittency: f32,
    /// Whether the dust gathers in filaments.
    has_filaments: bool,
    patches: Turbulence,
    /// The patches are where their field is above this level.
    patch_level: f32,
    patch_sharpness: f32,
    /// How many pixels the flow's swirls displace the pattern.
    swirl: f32,
    /// The share of the front light that thick dust sends back.
    pub albedo: f32,
}

impl Dust {
    pub fn random(depth: f32, rng: &mut impl Rng) -> Self {
        let stretch = rng.log_uniform(0.35, 2.8);
        Self {
            depth,
            eddies: Turbulence {
                seed: rng.random(),
                finest: rng.log_uniform(1.3, 10.0),
                octaves: rng.random_range(2..6),
                gain: rng.uniform(0.9, 2.0),
                stretch,
            },
            intermittency: rng.uniform(0.05, 0.9),
            has_filaments: rng.random_bool(0.2),
            patches: Turbulence { stretch, ..Turbulence::smooth(rng.random(), rng.log_uniform(16.0, 150.0)) },
            patch_level: rng.uniform(-1.5, 1.2),
            patch_sharpness: rng.log_uniform(0.3, 1.5),
            swirl: rng.sometimes(0.3, 2.0, 10.0),
            albedo: rng.uniform(0.0, 0.9),
        }
    }

    /// The optical depth of each pixel, once the cloud has drifted by `drift` pixels.
    pub fn optical_depth(&self, size: [usize; 2], drift: [f32; 2]) -> Plane {
        let eddies = self.eddies.render(size, drift);
        let depth = self.patches.render(size, drift).zip(&eddies, |patch, eddy| {
            let eddy = if self.has_filaments { 1.3 - 1.7 * eddy.abs() } else { eddy };
            let ramp = (0.5 + self.patch_sharpness * (patch - self.patch_level) / 2.0).clamp(0.0, 1.0);
            self.depth
                * ramp
                * ramp
                * (3.0 - 2.0 * ramp)
                * (self.intermittency * (eddy - self.intermittency / 2.0)).exp()
        });
        if self.swirl == 0.0 {
            return depth;
        }
        let [right, down] =
            [10, 20].map(|stream| Turbulence::smooth(self.eddies.seed ^ stream, 3.0 * self.swirl).render(size, drift));
        let mut shifts = right.values.iter().zip(&down.values).map(|(x, y)| [x * self.swirl, y * self.swirl]);
        Plane::from_fn(size, |x, y| {
            let [right, down] = shifts.next().unwrap_or_default();
            depth.sample(x + right, y + down)
        })
    }
}
