//! Puts a frame together: backlight, hardware, objects, dust and the window, in the order in which light meets them.

use super::body::{Body, Pose};
use super::conditions::Conditions;
use super::dust::Dust;
use super::plane::Plane;
use super::random::Draw;
use super::scenery::Scenery;
use super::sensor::Sensor;
use crate::mask::Runs;
use rand::Rng;

/// Everything of a simulated video but its objects.
pub struct Stage {
    pub conditions: Conditions,
    pub scenery: Scenery,
    pub sensor: Sensor,
    pub dust: Dust,
    /// The share of the dust that is in front of the objects.
    near_dust_share: f32,
}

/// What changes from one frame to the next, apart from the objects.
#[derive(Default)]
pub struct Moment {
    /// The logarithm of the lamp's brightness over its usual one.
    pub flicker: f32,
    /// How many pixels the camera's shake has moved the scenery.
    pub shake: [f32; 2],
    /// The dust's optical depth in each pixel.
    pub dust: Option<Plane>,
}

impl Stage {
    pub fn random(size: [usize; 2], conditions: Conditions, rng: &mut impl Rng) -> Self {
        Self {
            scenery: Scenery::random(size, &conditions, rng),
            sensor: Sensor::random(size, rng),
            dust: Dust::random(conditions.dust, rng),
            near_dust_share: rng.uniform(0.3, 1.0),
            conditions,
        }
    }

    /// Draws a frame's flicker and shake, and moves the dust by `drift` pixels from where it began.
    pub fn moment(&self, drift: [f32; 2], rng: &mut impl Rng) -> Moment {
        Moment {
            flicker: self.conditions.flicker * rng.normal(),
            shake: [(); 2].map(|()| self.conditions.shake * rng.normal()),
            dust: (self.conditions.dust > 0.0).then(|| self.dust.optical_depth(self.scenery.lamp.size(), drift)),
        }
    }

    /// The light that reaches the sensor, and the part of each object's silhouette that no hardware hides.
    pub fn render<'a>(&self, moment: &Moment, bodies: impl Iterator<Item = (&'a Body, Pose)>) -> (Plane, Vec<Runs>) {
        let Scenery { lamp, behind, in_front, clear_view } = &self.scenery;
        let [right, down] = moment.shake;
        let shaken = |plane: &Plane| match moment.shake {
            [0.0, 0.0] => plane.clone(),
            _ => Plane::from_fn(plane.size(), |x, y| plane.sample(x - right, y - down)),
        };
        let through_dust = |mut light: Plane, share: f32| {
            let scattered = self.conditions.front_light * self.dust.albedo;
            let depths = moment.dust.iter().flat_map(|dust| &dust.values);
            for (light, lamp, depth) in itertools::izip!(&mut light.values, &lamp.values, depths) {
                *light += (1.0 - (-share * depth).exp()) * (scattered * lamp - *light);
            }
            light
        };
        let backlight = shaken(behind).zip(lamp, |passed, lamp| passed * lamp * self.conditions.backlight);
        let mut light = through_dust(backlight, 1.0 - self.near_dust_share);
        let visible = |silhouette: Runs| {
            let pixels = silhouette.iter().flatten().filter(|&at| clear_view.values[at as usize] > 0.12);
            pixels.map(|at| at..at + 1).collect()
        };
        let silhouettes =
            bodies.map(|(body, pose)| visible(body.draw(pose, &self.conditions, lamp, &mut light))).collect();
        let brightness = moment.flicker.exp();
        let light = through_dust(light, self.near_dust_share);
        (light.zip(&shaken(in_front), |light, passed| light * passed * brightness), silhouettes)
    }
}
