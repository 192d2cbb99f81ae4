//! The conditions under which a simulated video is taken. Their ranges go well past what a test stand is expected to
//! have, so that a network that learns from them meets nothing new in a real video.

use super::random::Draw;
use super::solid::{Vector, random_axis};
use rand::Rng;

/// The light, the optics, the objects' material and what else is in view. Lengths are in pixels.
#[derive(Debug, Clone)]
pub struct Conditions {
    /// The backlight, as a share of the sensor's range.
    pub backlight: f32,
    /// The brightness of a white object that the front light falls on, as a share of the sensor's range.
    pub front_light: f32,
    pub front_light_direction: Vector,
    /// The standard deviation of the logarithm of the light, across the view and from frame to frame.
    pub unevenness: f32,
    pub flicker: f32,
    /// The standard deviation of the blur of a point that is in focus.
    pub lens_blur: f32,
    /// The standard deviation of the defocus of a typical object, and the least that any object has.
    pub defocus: f32,
    pub least_defocus: f32,
    /// Whether defocus makes discs, as a round aperture does, and not Gaussians.
    pub has_disc_defocus: bool,
    /// The strength of the bright fringe around a shadow, which diffraction and a camera's sharpening make.
    pub fringe: f32,
    pub material: Material,
    /// The optical depth of typical dust.
    pub dust: f32,
    /// The numbers of spots and of scratches on the window, for each 10,000 pixels.
    pub spots: f32,
    pub scratches: f32,
    /// Whether dark hardware is in view.
    pub has_structure: bool,
    /// The standard deviation of the camera's shake.
    pub shake: f32,
}

/// How the objects of one video are shaped, and how they pass light.
#[derive(Debug, Clone)]
pub struct Material {
    /// The share of the objects that are round drops.
    pub drop_share: f64,
    /// The typical ratio of a shard's middle axis to its long one.
    pub flattening: f32,
    /// How far a shard's outline strays from straight edges, as a share of its diameter.
    pub roughness: f32,
    /// The share of the light that an object's darkest part takes.
    pub opacity: f32,
    /// The share of that light which a clear object's middle lets through. Above 1, the object focuses light.
    pub clearness: f32,
    /// The width of a clear object's dark rim, as a share of its diameter.
    pub rim: f32,
    /// The lens collects light that a shard's faces deflect by up to about this slope. Others' faces look dark.
    pub acceptance: f32,
    /// The strength of the pattern that cracks and frost make inside an object.
    pub frost: f32,
}

impl Conditions {
    pub fn random(rng: &mut impl Rng) -> Self {
        // Some users overexpose the background, to make it even.
        let light = if rng.random_bool(0.06) { rng.uniform(1.0, 1.8) } else { rng.log_uniform(0.05, 1.0) };
        let is_dark_field = rng.random_bool(0.1);
        let [x, y, z] = random_axis(rng);
        let defocus = rng.sometimes(0.6, 0.2, 3.5);
        Self {
            backlight: if is_dark_field { light.sqrt() * rng.log_uniform(0.01, 0.25) } else { light },
            front_light: if is_dark_field { light.sqrt() } else { light * rng.sometimes(0.5, 0.05, 0.6) },
            front_light_direction: [x, y, -z.abs()],
            unevenness: rng.log_uniform(0.01, 0.5),
            flicker: rng.log_uniform(0.003, 0.2),
            lens_blur: rng.uniform(0.3, 1.0),
            defocus,
            least_defocus: defocus * rng.sometimes(0.4, 0.3, 0.9),
            has_disc_defocus: rng.random_bool(0.5),
            fringe: rng.sometimes(0.15, 0.1, 0.8),
            material: Material::random(rng),
            dust: rng.sometimes(0.4, 0.05, 2.5),
            spots: rng.sometimes(0.6, 0.1, 8.0),
            scratches: rng.sometimes(0.4, 0.1, 1.5),
            has_structure: rng.random_bool(0.3),
            shake: rng.sometimes(0.3, 0.1, 1.8),
        }
    }
}

impl Material {
    fn random(rng: &mut impl Rng) -> Self {
        Self {
            drop_share: if rng.random_bool(0.18) { rng.random_range(0.7..1.0) } else { 0.02 },
            flattening: rng.uniform(0.55, 0.95),
            roughness: rng.sometimes(0.3, 0.01, 0.05),
            opacity: if rng.random_bool(0.85) { rng.uniform(0.7, 1.0) } else { rng.uniform(0.35, 0.7) },
            clearness: if rng.random_bool(0.7) { rng.uniform(0.15, 1.2) } else { 0.0 },
            rim: rng.log_uniform(0.03, 0.35),
            acceptance: if rng.random_bool(0.5) { rng.log_uniform(0.5, 4.0) } else { f32::MAX },
            frost: rng.sometimes(0.5, 0.1, 1.0),
        }
    }
}
