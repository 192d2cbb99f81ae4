//! The flight tracker's priors: how a video's objects move and how well they are detected, learned from the flights
//! (ballistic tracks) found so far. Units are pixels and frames.
//!
//! A sighting is one detection: a centroid and an area in one frame. It is clean unless a merge or the border has
//! deformed it.

use super::candidate::Flight;
use super::kalman::KalmanFilter;
use super::scene::Scene;
use super::velocities::{self, VelocityPrior};
use itertools::Itertools;

/// The number of size classes, each a factor of 4.5 in area above the last.
const CLASSES: usize = 6;
/// With fewer samples than this, a class takes the figure of all classes together.
const MIN_SAMPLES: usize = 20;
/// Until it is learned, an acceleration is expected to be about this share of the speed.
const DEFAULT_ACCELERATION: f64 = 0.004;
/// The most acceleration that is expected, as a share of the speed. Paths that turn more freely would fit anything.
const MAX_ACCELERATION: f64 = 0.02;

/// The noise model of the objects in one range of sizes.
#[derive(Clone, Copy)]
pub struct SizeClass {
    /// The standard deviation of a centre along one axis, in pixels.
    pub position_sd: f64,
    /// The standard deviation of the logarithm of an area.
    pub log_area_sd: f64,
    /// The chance of a sighting, where no blob hides the object.
    pub detection_rate: f64,
    /// The share of sightings that a merge or the border has deformed.
    pub deformed: f64,
    /// The standard deviation of an object's acceleration from the common one.
    acceleration_sd: Option<f64>,
}

/// What is expected of a new flight in one video.
pub struct MotionPriors {
    classes: [SizeClass; CLASSES],
    /// The common acceleration is `gravity - drag * velocity`.
    gravity: [f64; 2],
    pub drag: f64,
    /// The distribution of velocities, once any flight has been found.
    pub velocities: Option<VelocityPrior>,
}

/// The index of the size class for a log-area.
fn class_of(log_area: f64) -> usize {
    ((log_area / 1.5) as usize).min(CLASSES - 1)
}

/// One flight's mean velocity and acceleration, fitted to its own sightings alone.
struct FittedAcceleration {
    class: usize,
    velocity: [f64; 2],
    acceleration: [f64; 2],
    /// The variance of each component of `acceleration`.
    variance: f64,
}

impl MotionPriors {
    /// The priors before anything is learned, with a guess at the position noise.
    pub fn uninformed(position_sd: f64) -> Self {
        let class =
            SizeClass { position_sd, log_area_sd: 0.25, detection_rate: 0.9, deformed: 0.1, acceleration_sd: None };
        Self { classes: [class; CLASSES], gravity: [0.0; 2], drag: 0.0, velocities: None }
    }

    /// The size class of an object with this log-area.
    pub fn class(&self, log_area: f64) -> &SizeClass {
        &self.classes[class_of(log_area)]
    }

    /// The probability density of a new flight's velocity.
    pub fn velocity_density(&self, velocity: [f64; 2]) -> f64 {
        self.velocities.as_ref().map_or_else(|| velocities::uninformed(velocity), |known| known.density(velocity))
    }

    /// The mean and the standard deviation of an object's acceleration.
    pub fn acceleration(&self, class: &SizeClass, [x, y]: [f64; 2]) -> ([f64; 2], f64) {
        let speed = (x * x + y * y).sqrt();
        let sd =
            class.acceleration_sd.unwrap_or(0.01 + DEFAULT_ACCELERATION * speed).min(0.01 + MAX_ACCELERATION * speed);
        ([self.gravity[0] - self.drag * x, self.gravity[1] - self.drag * y], sd)
    }

    /// Estimates all the priors again from `flights`, of which there is at least one.
    pub fn learn(&mut self, scene: &Scene, flights: &[Flight]) {
        let ends = |flight: &Flight| {
            let clean = flight.clean().collect_vec();
            let last = clean.len() - 1;
            [scene.velocity(clean[0], clean[last.min(3)]), scene.velocity(clean[last.saturating_sub(3)], clean[last])]
        };
        self.velocities = Some(VelocityPrior::new(&flights.iter().flat_map(ends).collect_vec()));
        self.learn_detection(scene, flights);
        self.learn_acceleration(scene, flights);
    }

    /// Estimates each size class's detection rate, share of deformed sightings, and noise in position and area.
    fn learn_detection(&mut self, scene: &Scene, flights: &[Flight]) {
        let mut velocity_changes = Vec::new();
        let mut area_changes = Vec::new();
        // Each class counts clean, deformed and missed sightings, from pseudo-counts that serve an empty class.
        let mut counts = [[16.0, 2.0, 2.0]; CLASSES];
        for flight in flights {
            let class = class_of(flight.log_area);
            let clean = flight.clean().count();
            for (count, more) in counts[class].iter_mut().zip([clean, flight.steps.len() - clean, flight.missed]) {
                *count += more as f64;
            }
            for (a, b, c) in flight.members().tuple_windows() {
                if scene.sightings[c].frame - scene.sightings[a].frame == 2 {
                    let from = scene.velocity(a, b);
                    let to = scene.velocity(b, c);
                    let (common, _) = self.acceleration(&self.classes[class], from);
                    velocity_changes.push((class, (to[0] - from[0] - common[0]).hypot(to[1] - from[1] - common[1])));
                    area_changes.push((class, (scene.log_areas[c] - scene.log_areas[a]).abs()));
                }
            }
        }
        for (i, (class, [clean, deformed, missed])) in self.classes.iter_mut().zip(counts).enumerate() {
            class.detection_rate = ((clean + deformed) / (clean + deformed + missed)).clamp(0.5, 0.99);
            class.deformed = (deformed / (clean + deformed)).clamp(0.02, 0.4);
            // The median change of velocity is 1.177 √6 standard deviations, and that of log-area 0.674 √2.
            class.position_sd =
                median(&velocity_changes, i).map_or(class.position_sd, |change| (change / 2.883).max(0.05));
            // Small areas are whole numbers, and often equal.
            let coarse = 0.5 * (-0.75 * (i as f64 + 1.0)).exp();
            class.log_area_sd =
                median(&area_changes, i).map_or(class.log_area_sd, |change| change / 0.954).max(coarse).max(0.05);
        }
    }

    /// Estimates gravity, drag, and how far each size class's accelerations scatter about them.
    fn learn_acceleration(&mut self, scene: &Scene, flights: &[Flight]) {
        let fit = |flight: &Flight| {
            // Only so far does one acceleration describe a long track.
            let clean = flight.clean().take(30).collect_vec();
            let variance = self.class(flight.log_area).position_sd.powi(2);
            let first = &scene.sightings[clean[0]];
            let mut filter = KalmanFilter::new(first.frame, first.position(), variance, [0.0; 2], 100.0).without_jerk();
            for sighting in clean[1..].iter().map(|&i| &scene.sightings[i]) {
                filter.predict(sighting.frame);
                filter.update(sighting.position(), variance);
            }
            (clean.len() >= 5).then(|| FittedAcceleration {
                class: class_of(flight.log_area),
                velocity: scene.velocity(clean[0], clean[clean.len() - 1]),
                acceleration: filter.acceleration,
                variance: filter.acceleration_variance().max(1e-8),
            })
        };
        let fits = flights.iter().filter_map(fit).collect_vec();
        if fits.len() < MIN_SAMPLES {
            return;
        }
        for _ in 0..4 {
            self.fit_common_acceleration(&fits);
            for class in 0..CLASSES {
                let own = of_class(&fits, class, |fit| fit.class);
                let residuals = own.iter().map(|fit| (self.squared_residual(fit), fit.variance)).collect_vec();
                let negative_log_likelihood = |sd: f64| -> f64 {
                    let term = |&(squared_residual, variance): &(f64, f64)| {
                        let variance = variance + sd * sd;
                        variance.ln() + 4.0 * (squared_residual / (6.0 * variance)).ln_1p()
                    };
                    residuals.iter().take(200).map(term).sum()
                };
                let ladder = (0..15).map(|rung| 0.0003 * 2f64.powi(rung)).map(|sd| (negative_log_likelihood(sd), sd));
                self.classes[class].acceleration_sd =
                    ladder.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| 1.5 * best.1);
            }
        }
    }

    /// The squared distance of a track's acceleration from the common one.
    fn squared_residual(&self, fit: &FittedAcceleration) -> f64 {
        let ([x, y], _) = self.acceleration(&self.classes[fit.class], fit.velocity);
        (fit.acceleration[0] - x).powi(2) + (fit.acceleration[1] - y).powi(2)
    }

    /// Fits gravity and drag by one round of reweighted least squares, in which outliers count for less.
    fn fit_common_acceleration(&mut self, fits: &[FittedAcceleration]) {
        let weight = |fit: &FittedAcceleration| {
            let (_, sd) = self.acceleration(&self.classes[fit.class], fit.velocity);
            1.0 / (fit.variance + sd * sd + self.squared_residual(fit) / 6.0)
        };
        let weights = fits.iter().map(weight).collect_vec();
        let total: f64 = weights.iter().sum();
        let mean = |of: &dyn Fn(&FittedAcceleration) -> f64| {
            fits.iter().zip(&weights).map(|(b, w)| w * of(b)).sum::<f64>() / total
        };
        let velocity = [0, 1].map(|axis| mean(&|fit| fit.velocity[axis]));
        let moment = |with: &dyn Fn(&FittedAcceleration) -> [f64; 2]| {
            mean(&|fit| (0..2).map(|axis| (fit.velocity[axis] - velocity[axis]) * with(fit)[axis]).sum())
        };
        self.drag = -moment(&|fit| fit.acceleration) / (moment(&|fit| fit.velocity) + 0.01);
        self.gravity = [0, 1].map(|axis| mean(&|fit| fit.acceleration[axis]) + self.drag * velocity[axis]);
    }
}

/// The samples of one size class, or all samples if the class has too few.
fn of_class<T>(samples: &[T], class: usize, class_of: impl Fn(&T) -> usize) -> Vec<&T> {
    let own = samples.iter().filter(|sample| class_of(sample) == class).collect_vec();
    if own.len() >= MIN_SAMPLES { own } else { samples.iter().collect() }
}

/// The median for one size class, from pairs of a class and a value. `None` with fewer than five values.
fn median(samples: &[(usize, f64)], class: usize) -> Option<f64> {
    let mut own = of_class(samples, class, |sample| sample.0);
    let middle = own.len() / 2;
    (own.len() >= 5).then(|| own.select_nth_unstable_by(middle, |a, b| a.1.total_cmp(&b.1)).1.1)
}
