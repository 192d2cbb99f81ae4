//! How a video's objects fly and how well they are seen, learned from the tracks found so far.

use super::follow::Flight;
use super::path::Path;
use super::scene::Scene;
use super::velocities::{self, Velocities};
use itertools::Itertools;

/// Objects are told apart by size, in steps of a factor of 4.5 in area.
const CLASSES: usize = 6;
/// With fewer samples than this, a class takes the figure of all classes together.
const ENOUGH: usize = 20;
/// Until it is learned, an acceleration is expected to be about this share of the speed.
const BLIND_ACCELERATION: f64 = 0.004;
/// Objects that turn more freely than this are not in flight, and such paths would fit anything.
const MAX_ACCELERATION: f64 = 0.02;

#[derive(Clone, Copy)]
pub struct Class {
    /// The standard deviation of a centre along one axis, in pixels.
    pub noise: f64,
    /// That of the logarithm of an area.
    pub size_noise: f64,
    /// The chance of a sighting, where no blob hides the object.
    pub seen: f64,
    /// The share of sightings that a merge or the border has deformed.
    pub deformed: f64,
    /// The standard deviation of an object's acceleration from the common one.
    acceleration_sd: Option<f64>,
}

pub struct Habits {
    classes: [Class; CLASSES],
    /// The common acceleration is `gravity - drag * velocity`.
    gravity: [f64; 2],
    pub drag: f64,
    pub velocities: Option<Velocities>,
}

fn class_of(size: f64) -> usize {
    ((size / 1.5) as usize).min(CLASSES - 1)
}

/// One track's acceleration, from its own sightings alone.
struct Bend {
    class: usize,
    velocity: [f64; 2],
    acceleration: [f64; 2],
    variance: f64,
}

impl Habits {
    pub fn blind(noise: f64) -> Self {
        let class = Class { noise, size_noise: 0.25, seen: 0.9, deformed: 0.1, acceleration_sd: None };
        Self { classes: [class; CLASSES], gravity: [0.0; 2], drag: 0.0, velocities: None }
    }

    pub fn class(&self, size: f64) -> &Class {
        &self.classes[class_of(size)]
    }

    pub fn velocity_density(&self, velocity: [f64; 2]) -> f64 {
        self.velocities.as_ref().map_or_else(|| velocities::blind(velocity), |known| known.density(velocity))
    }

    /// The mean and the standard deviation of an object's acceleration.
    pub fn acceleration(&self, class: &Class, [x, y]: [f64; 2]) -> ([f64; 2], f64) {
        let speed = (x * x + y * y).sqrt();
        let sd =
            class.acceleration_sd.unwrap_or(0.01 + BLIND_ACCELERATION * speed).min(0.01 + MAX_ACCELERATION * speed);
        ([self.gravity[0] - self.drag * x, self.gravity[1] - self.drag * y], sd)
    }

    /// There is at least one flight.
    pub fn learn(&mut self, scene: &Scene, flights: &[Flight]) {
        let ends = |flight: &Flight| {
            let clean = flight.clean().collect_vec();
            let last = clean.len() - 1;
            [scene.velocity(clean[0], clean[last.min(3)]), scene.velocity(clean[last.saturating_sub(3)], clean[last])]
        };
        self.velocities = Some(Velocities::new(&flights.iter().flat_map(ends).collect_vec()));
        self.learn_sightings(scene, flights);
        self.learn_acceleration(scene, flights);
    }

    fn learn_sightings(&mut self, scene: &Scene, flights: &[Flight]) {
        let (mut bends, mut changes) = (Vec::new(), Vec::new());
        // Clean, deformed and missed, with a head start that stands in for an empty class.
        let mut counts = [[16.0, 2.0, 2.0]; CLASSES];
        for flight in flights {
            let (class, clean) = (class_of(flight.size), flight.clean().count());
            for (count, more) in counts[class].iter_mut().zip([clean, flight.steps.len() - clean, flight.missed]) {
                *count += more as f64;
            }
            for (a, b, c) in flight.members().tuple_windows() {
                if scene.sightings[c].frame - scene.sightings[a].frame == 2 {
                    let (from, to) = (scene.velocity(a, b), scene.velocity(b, c));
                    let (common, _) = self.acceleration(&self.classes[class], from);
                    bends.push((class, (to[0] - from[0] - common[0]).hypot(to[1] - from[1] - common[1])));
                    changes.push((class, (scene.sizes[c] - scene.sizes[a]).abs()));
                }
            }
        }
        for (i, (class, [clean, deformed, missed])) in self.classes.iter_mut().zip(counts).enumerate() {
            class.seen = ((clean + deformed) / (clean + deformed + missed)).clamp(0.5, 0.99);
            class.deformed = (deformed / (clean + deformed)).clamp(0.02, 0.4);
            // The median length of a bend is 1.177 √6 standard deviations, and of a change 0.674 √2.
            class.noise = median(&bends, i).map_or(class.noise, |bend| (bend / 2.883).max(0.05));
            // Small areas are whole numbers, and often equal.
            let coarse = 0.5 * (-0.75 * (i as f64 + 1.0)).exp();
            class.size_noise =
                median(&changes, i).map_or(class.size_noise, |change| change / 0.954).max(coarse).max(0.05);
        }
    }

    fn learn_acceleration(&mut self, scene: &Scene, flights: &[Flight]) {
        let bend = |flight: &Flight| {
            // Only so far does one acceleration describe a long track.
            let clean = flight.clean().take(30).collect_vec();
            let (variance, first) = (self.class(flight.size).noise.powi(2), &scene.sightings[clean[0]]);
            let mut path = Path::new(first.frame, first.place(), variance, [0.0; 2], 100.0).steady();
            for sighting in clean[1..].iter().map(|&i| &scene.sightings[i]) {
                path.advance(sighting.frame);
                path.observe(sighting.place(), variance);
            }
            (clean.len() >= 5).then(|| Bend {
                class: class_of(flight.size),
                velocity: scene.velocity(clean[0], clean[clean.len() - 1]),
                acceleration: path.acceleration,
                variance: path.acceleration_variance().max(1e-8),
            })
        };
        let bends = flights.iter().filter_map(bend).collect_vec();
        if bends.len() < ENOUGH {
            return;
        }
        for _ in 0..4 {
            self.fit_common_acceleration(&bends);
            for class in 0..CLASSES {
                let own = of_class(&bends, class, |bend| bend.class);
                let misses = own.iter().map(|bend| (self.miss(bend), bend.variance)).collect_vec();
                let unlikelihood = |sd: f64| -> f64 {
                    let term = |&(miss, variance): &(f64, f64)| {
                        let variance = variance + sd * sd;
                        variance.ln() + 4.0 * (miss / (6.0 * variance)).ln_1p()
                    };
                    misses.iter().take(200).map(term).sum()
                };
                let ladder = (0..15).map(|rung| 0.0003 * 2f64.powi(rung)).map(|sd| (unlikelihood(sd), sd));
                self.classes[class].acceleration_sd =
                    ladder.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| 1.5 * best.1);
            }
        }
    }

    /// The squared distance of a track's acceleration from the common one.
    fn miss(&self, bend: &Bend) -> f64 {
        let ([x, y], _) = self.acceleration(&self.classes[bend.class], bend.velocity);
        (bend.acceleration[0] - x).powi(2) + (bend.acceleration[1] - y).powi(2)
    }

    /// One round of least squares, in which tracks far from the last fit count for less.
    fn fit_common_acceleration(&mut self, bends: &[Bend]) {
        let weight = |bend: &Bend| {
            let (_, sd) = self.acceleration(&self.classes[bend.class], bend.velocity);
            1.0 / (bend.variance + sd * sd + self.miss(bend) / 6.0)
        };
        let weights = bends.iter().map(weight).collect_vec();
        let total: f64 = weights.iter().sum();
        let mean = |of: &dyn Fn(&Bend) -> f64| bends.iter().zip(&weights).map(|(b, w)| w * of(b)).sum::<f64>() / total;
        let velocity = [0, 1].map(|axis| mean(&|bend| bend.velocity[axis]));
        let moment = |with: &dyn Fn(&Bend) -> [f64; 2]| {
            mean(&|bend| (0..2).map(|axis| (bend.velocity[axis] - velocity[axis]) * with(bend)[axis]).sum())
        };
        self.drag = -moment(&|bend| bend.acceleration) / (moment(&|bend| bend.velocity) + 0.01);
        self.gravity = [0, 1].map(|axis| mean(&|bend| bend.acceleration[axis]) + self.drag * velocity[axis]);
    }
}

fn of_class<T>(samples: &[T], class: usize, class_of: impl Fn(&T) -> usize) -> Vec<&T> {
    let own = samples.iter().filter(|sample| class_of(sample) == class).collect_vec();
    if own.len() >= ENOUGH { own } else { samples.iter().collect() }
}

fn median(samples: &[(usize, f64)], class: usize) -> Option<f64> {
    let mut own = of_class(samples, class, |sample| sample.0);
    let middle = own.len() / 2;
    (own.len() >= 5).then(|| own.select_nth_unstable_by(middle, |a, b| a.1.total_cmp(&b.1)).1.1)
}
