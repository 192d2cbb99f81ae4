//! The seven kinds of thermal event in a simulated infrared video: where they appear, for how long, and what they look
//! like.
//!
//! A UFO is a hot particle that flies across the view. The other kinds stay about where they are.

use crate::boxes::Rect;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use std::f64::consts::{PI, TAU};
use std::ops::Range;

/// The scene is laid out on this width and height, and stretched to the frame's.
pub const SCENE: [f64; 2] = [160.0, 128.0];

/// The kind of an event, which sets its motion and its shape.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Electrons,
    Inboard,
    Outboard,
    Reflection,
    Radiated,
    Ufo,
    HotSpot,
}

/// The ranges from which the events of one kind are drawn. Lengths are in the units of [`SCENE`].
struct EventPrior {
    kind: Kind,
    class: &'static str,
    /// The chance that such an event starts in a frame.
    rate: f64,
    frames: Range<i64>,
    /// The centre's x and y, the width and the height.
    place: [Range<f64>; 4],
    /// Degrees above the wall.
    heat: Range<f64>,
}

#[rustfmt::skip]
static PRIORS: [EventPrior; 7] = [
    EventPrior { kind: Kind::Electrons, class: "electron type 1", rate: 0.025, frames: 12..45, place: [10.0..60.0, 20.0..80.0, 9.0..16.0, 12.0..22.0], heat: 80.0..300.0 },
    EventPrior { kind: Kind::Inboard, class: "inboard strike point", rate: 0.06, frames: 20..60, place: [30.0..70.0, 88.0..116.0, 30.0..55.0, 7.0..12.0], heat: 80.0..400.0 },
    EventPrior { kind: Kind::Outboard, class: "outboard strike point", rate: 0.06, frames: 20..60, place: [90.0..125.0, 90.0..116.0, 40.0..66.0, 9.0..15.0], heat: 100.0..500.0 },
    EventPrior { kind: Kind::Reflection, class: "reflection", rate: 0.025, frames: 12..45, place: [100.0..152.0, 25.0..75.0, 7.0..13.0, 18.0..34.0], heat: 45.0..130.0 },
    EventPrior { kind: Kind::Radiated, class: "radiated heat flux", rate: 0.02, frames: 15..50, place: [40.0..120.0, 16.0..45.0, 24.0..44.0, 16.0..28.0], heat: 40.0..110.0 },
    EventPrior { kind: Kind::Ufo, class: "UFO", rate: 0.06, frames: 6..20, place: [25.0..135.0, 20.0..100.0, 5.0..7.0, 5.0..7.0], heat: 150.0..500.0 },
    EventPrior { kind: Kind::HotSpot, class: "hot spot", rate: 0.08, frames: 10..60, place: [8.0..152.0, 8.0..120.0, 6.0..13.0, 6.0..13.0], heat: 70.0..500.0 },
];

/// Two still events of one class are this many frames apart, or else `MIN_DISTANCE` apart in space.
const MIN_FRAMES_APART: i64 = 8;
const MIN_DISTANCE: f64 = 4.0;
/// A UFO falls by this distance times the square of its age in frames.
const GRAVITY: f64 = 0.15;

/// One simulated thermal event.
pub struct Glow {
    prior: &'static EventPrior,
    frames: Range<i64>,
    /// The centre's x and y, the width and the height, when the event starts.
    start: [f64; 4],
    velocity: [f64; 2],
    heat: f64,
    /// `tilt`, from -1 to 1, and `phase`, from 0 to 1, vary the event's shape.
    tilt: f64,
    phase: f64,
}

/// Draws all events of a video. The video begins in the middle of a pulse, so some have started before it.
pub fn schedule(frames: u32, rng: &mut ChaCha8Rng) -> Vec<Glow> {
    let mut glows: Vec<Glow> = Vec::new();
    for (first, prior) in itertools::iproduct!(-60..i64::from(frames), &PRIORS) {
        if !rng.random_bool(prior.rate) || (prior.kind == Kind::Ufo && first < 0) {
            continue;
        }
        let angle = rng.random_range(0.0..TAU);
        let speed = rng.random_range(3.5..10.0);
        let glow = Glow {
            prior,
            frames: first..first + rng.random_range(prior.frames.clone()),
            start: prior.place.clone().map(|range| rng.random_range(range)),
            velocity: [speed * angle.cos(), speed * angle.sin()],
            heat: prior.heat.start * (prior.heat.end / prior.heat.start).powf(rng.random()),
            tilt: rng.random_range(-1.0..1.0),
            phase: rng.random(),
        };
        if !glows.iter().rev().take(200).any(|other| glow.is_too_close(other)) {
            glows.push(glow);
        }
    }
    glows.retain(|glow| glow.frames.end > 0);
    glows
}

impl Glow {
    pub fn class(&self) -> &'static str {
        self.prior.class
    }

    /// Whether this event could not be told from an earlier one of its kind.
    fn is_too_close(&self, earlier: &Self) -> bool {
        let reach = |[x, y, width, height]: [f64; 4]| Rect::around([x, y, width + MIN_DISTANCE, height + MIN_DISTANCE]);
        self.prior.kind == earlier.prior.kind
            && self.prior.kind != Kind::Ufo
            && self.frames.start < earlier.frames.end + MIN_FRAMES_APART
            && reach(self.start).shared_area(reach(earlier.start)) > 0.0
    }

    /// The event's strength in a frame: 0 at both ends of its life, and 1 in the middle.
    fn swell(&self, frame: u32) -> f64 {
        (PI * (f64::from(frame) - self.frames.start as f64) / (self.frames.end - self.frames.start) as f64).sin()
    }

    /// The event's centre, width and height in a frame, if it is alive and has never left the view.
    pub fn place(&self, frame: u32) -> Option<[f64; 4]> {
        let age = self.frames.contains(&frame.into()).then(|| i64::from(frame) - self.frames.start)?;
        let [x, y, width, height] = self.start;
        let growth = 0.85 + 0.15 * self.swell(frame);
        let flown = |age: f64| [x + self.velocity[0] * age, y + (self.velocity[1] + GRAVITY * age) * age];
        let in_view = |age: i64| flown(age as f64).iter().zip(SCENE).all(|(at, size)| (2.0..size - 2.0).contains(at));
        let [x, y] = match self.prior.kind {
            Kind::Ufo => (0..=age).all(in_view).then(|| flown(age as f64))?,
            Kind::Inboard | Kind::Outboard => [x, y + 1.5 * (0.2 * age as f64 + TAU * self.phase).sin()],
            _ => [x, y],
        };
        Some([x, y, width * growth, height * growth])
    }

    /// The degrees that the event adds to the wall, at a point whose coordinates are -1 and 1 at the edges of its box.
    pub fn heat(&self, frame: u32, [x, y]: [f64; 2]) -> f64 {
        let bell = |squared: f64| 0.5f64.powf(squared);
        let comb = |at: f64, teeth: f64| 0.5 + 0.5 * (PI * teeth * at + TAU * self.phase).cos();
        let shape = match self.prior.kind {
            Kind::Electrons => bell(x.powi(4) + y.powi(6)) * (0.15 + 0.85 * comb(y + 0.2 * self.tilt * x, 3.5)),
            Kind::Inboard => {
                let line = (y - 0.5 * self.tilt * x - 0.4 * (x * x - 0.5)) / 0.45;
                bell(x.powi(8) + line * line) * (0.5 + 0.5 * comb(x, self.start[2] / 4.5))
            }
            Kind::Outboard => {
                let line = (y - 0.3 * self.tilt * x + 0.4 * (x * x - 0.5)) / 0.65;
                bell(x.powi(8) + line * line) * (0.55 + 0.45 * comb(x, self.start[2] / 9.0))
            }
            Kind::Reflection => {
                bell((x - 0.3 * self.tilt * y).powi(2) * 1.5 + y.powi(4)) * (0.75 + 0.25 * comb(y, 1.5))
            }
            Kind::Radiated => bell((x * x + y * y).powi(2)) * (0.85 + 0.15 * self.tilt * x),
            Kind::Ufo => {
                let [dx, dy] = self.velocity.map(|part| part / self.velocity[0].hypot(self.velocity[1]));
                bell((x * dx + y * dy).powi(4) * 0.6 + (y * dx - x * dy).powi(2) * 4.0)
            }
            Kind::HotSpot => bell(x * x + y * y + 0.5 * self.tilt * x * y),
        };
        self.heat * (0.65 + 0.35 * self.swell(frame)) * shape
    }
}
