//! A whole simulated video: the objects' flights, their break-ups and the intact pellet, on a random stage.

use super::body::{Body, Pose};
use super::conditions::Conditions;
use super::random::Draw;
use super::solid::Solid;
use super::stage::Stage;
use crate::mask::Runs;
use crate::simulate::fragment::Fragment;
use crate::simulate::settings::{Realism, Settings};
use itertools::Itertools;
use rand::Rng;
use std::ops::Range;

/// Only objects of at least this many pixels across break up in view.
const MIN_BREAKING_DIAMETER: f32 = 8.0;
/// The pieces of a break-up fly apart with this standard deviation, as a share of their speed.
const BREAK_UP_SPREAD: f32 = 0.03;

/// One object's straight flight. Lengths are in pixels, and times in frames.
pub struct Flight {
    body: Body,
    /// The position at time 0.
    origin: [f32; 2],
    pub velocity: [f32; 2],
    /// The times at which the object exists.
    life: Range<f32>,
    /// False for the intact pellet, and for an object that breaks up.
    pub is_fragment: bool,
}

impl Flight {
    /// The diameter of the mean silhouette.
    pub fn diameter(&self) -> f64 {
        self.body.diameter.into()
    }

    pub fn volume(&self) -> f64 {
        (self.body.solid.volume * self.body.diameter.powi(3)).into()
    }

    fn centre(&self, time: f32) -> [f32; 2] {
        [0, 1].map(|axis| self.origin[axis] + self.velocity[axis] * time)
    }

    /// The frames that have the object's centre in view.
    pub fn frames_in_view(&self, settings: &Settings) -> Vec<f32> {
        let is_in_view = |time: &f32| {
            let [x, y] = self.centre(*time);
            let is_inside = |at: f32, side: u32| (0.0..side as f32).contains(&(at + 0.5));
            self.life.contains(time) && is_inside(x, settings.width) && is_inside(y, settings.height)
        };
        (0..settings.frames).map(|frame| frame as f32).filter(is_in_view).collect()
    }

    /// Ends the flight at `time`, and returns two to four pieces that share its volume and fly on.
    fn break_up(&mut self, time: f32, conditions: &Conditions, rng: &mut impl Rng) -> Vec<Self> {
        self.life.end = time;
        self.is_fragment = false;
        let weights = (0..rng.random_range(2..=4)).map(|_| rng.log_uniform(0.1, 1.0)).collect_vec();
        let speed = self.velocity[0].hypot(self.velocity[1]);
        let piece = |weight: &f32| {
            let mut body = Body::random(1.0, conditions, rng);
            body.diameter = (self.volume() as f32 * weight / weights.iter().sum::<f32>() / body.solid.volume).cbrt();
            let away = [(); 2].map(|()| rng.normal());
            let velocity = [0, 1].map(|axis| self.velocity[axis] + BREAK_UP_SPREAD * speed * away[axis]);
            let gap = (self.body.diameter - body.diameter) / 2.0;
            let origin = [0, 1].map(|axis| self.centre(time)[axis] + gap * away[axis] - velocity[axis] * time);
            Self { body, origin, velocity, life: time..f32::MAX, is_fragment: true }
        };
        weights.iter().map(piece).collect()
    }
}

pub struct Video {
    stage: Stage,
    pub flights: Vec<Flight>,
    /// The dust's velocity, in pixels a frame.
    dust_velocity: [f32; 2],
}

impl Video {
    /// Gives each of `fragments` a 3-D shape, and draws the conditions that the settings leave open.
    pub(in crate::simulate) fn new(
        settings: &Settings,
        realism: Realism,
        fragments: &[Fragment],
        rng: &mut impl Rng,
    ) -> Self {
        let conditions = conditions(settings, realism, rng);
        let (sin, cos) = (settings.angle_deg.to_radians() as f32).sin_cos();
        let plume_velocity = [cos, -sin].map(|along| along * settings.pixels_per_frame(settings.speed_m_s) as f32);
        // The fragments wait until the pellet has crossed a third of the view.
        let crossing = (settings.plume_axis().length / settings.pixels_per_frame(settings.speed_m_s)) as f32;
        let delay = if realism.has_intact_pellet { crossing / 3.0 } else { 0.0 };
        let mut flights = Vec::new();
        for fragment in fragments {
            let mut flight = Flight {
                body: Body::random((fragment.diameter_mm / settings.mm_per_px) as f32, &conditions, rng),
                origin: fragment.centre(-f64::from(delay)).map(|at| at as f32),
                velocity: fragment.velocity.map(|along| along as f32),
                life: f32::MIN..f32::MAX,
                is_fragment: true,
            };
            let in_view = flight.frames_in_view(settings);
            if flight.body.diameter >= MIN_BREAKING_DIAMETER && !in_view.is_empty() && rng.random_bool(realism.break_up)
            {
                let time = in_view[0] + in_view.len() as f32 * rng.uniform(0.2, 0.7);
                flights.extend(flight.break_up(time, &conditions, rng));
            }
            flights.push(flight);
        }
        if realism.has_intact_pellet {
            let volume: f64 = flights.iter().filter(|flight| flight.is_fragment).map(Flight::volume).sum();
            let mut body = Body::random(1.0, &conditions, rng);
            body.solid = Solid::cylinder(rng.uniform(1.0, 1.6));
            body.spin = 0.02;
            // A fifth of a pellet turns to gas as it shatters.
            body.diameter = (1.25 * volume as f32 / body.solid.volume).cbrt();
            let origin = settings.plume_axis().entrance.map(|at| at as f32);
            let velocity = plume_velocity.map(|along| 1.25 * along);
            flights.push(Flight { body, origin, velocity, life: f32::MIN..f32::MAX, is_fragment: false });
        }
        let lag = rng.uniform(0.2, 0.9);
        let mut stage = Stage::random([settings.width, settings.height].map(|side| side as usize), conditions, rng);
        stage.sensor.bits = 12;
        Self { stage, flights, dust_velocity: plume_velocity.map(|along| lag * along) }
    }

    /// A frame's counts, and each object's silhouette.
    pub fn frame(&self, settings: &Settings, frame: u32, rng: &mut impl Rng) -> (Vec<u16>, Vec<Runs>) {
        let time = frame as f32;
        let exposure = (settings.exposure_s * settings.fps) as f32;
        let posed = |flight: &'_ Flight| {
            let smear = flight.velocity.map(|along| along * exposure);
            // An object that does not exist at this time is drawn far out of view.
            let centre = if flight.life.contains(&time) { flight.centre(time) } else { [-1e6; 2] };
            Pose { centre, smear, time }
        };
        let moment = self.stage.moment(self.dust_velocity.map(|along| along * time), rng);
        let (light, silhouettes) =
            self.stage.render(&moment, self.flights.iter().map(|flight| (&flight.body, posed(flight))));
        (self.stage.sensor.expose(&light, 1.0, rng), silhouettes)
    }
}

/// Random conditions, with those that the settings name put in.
fn conditions(settings: &Settings, realism: Realism, rng: &mut impl Rng) -> Conditions {
    let backlight = settings.light as f32 / 4095.0;
    let mut conditions = Conditions::random(rng);
    conditions.material.drop_share = realism.drop_share;
    Conditions {
        backlight,
        front_light: backlight * settings.front_light as f32,
        unevenness: 0.1 * settings.unevenness as f32,
        defocus: realism.defocus_px as f32,
        least_defocus: 0.0,
        dust: -(1.0 - settings.dust_density.min(0.999) as f32).ln(),
        has_structure: settings.structure,
        ..conditions
    }
}
