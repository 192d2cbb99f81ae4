//! Fits constant velocities to tracks by least squares, and estimates the plume's speed from them.
//!
//! A sighting is one region of one frame's mask. The plume is the pellet's fragments as they fly together. A track is a
//! list of indices into the sightings.

use super::sighting::{Sighting, most_reliable};
use crate::stats::Sample;

/// A motion with constant velocity, which passes `position` at `time`.
#[derive(Clone, Copy)]
pub struct LinearMotion {
    time: f64,
    position: [f64; 2],
    pub velocity: [f64; 2],
    /// The standard error of each component of the velocity, which needs at least three points.
    pub error: Option<f64>,
}

impl LinearMotion {
    /// Fits pairs of a time and a position. Returns `None` without two different times.
    pub fn fit(points: &[(f64, [f64; 2])]) -> Option<Self> {
        let count = points.len() as f64;
        let sum =
            |term: &dyn Fn(f64, [f64; 2]) -> f64| points.iter().map(|&(t, position)| term(t, position)).sum::<f64>();
        let time = sum(&|t, _| t) / count;
        let position = [0, 1].map(|axis| sum(&|_, position| position[axis]) / count);
        let span = Some(sum(&|t, _| (t - time).powi(2))).filter(|&span| span > 0.0)?;
        let velocity = [0, 1].map(|axis| sum(&|t, seen| (t - time) * (seen[axis] - position[axis])) / span);
        let line = Self { time, position, velocity, error: None };
        let squared_residuals = sum(&|t, [x, y]| (x - line.at(t)[0]).powi(2) + (y - line.at(t)[1]).powi(2));
        Some(Self { error: (count > 2.0).then(|| (squared_residuals / (2.0 * count - 4.0) / span).sqrt()), ..line })
    }

    /// Fits sightings' centroids against their ticks, so that the velocity is in pixels a frame.
    pub fn through(sightings: &[&Sighting]) -> Option<Self> {
        Self::fit(&sightings.iter().map(|s| (s.tick as f64, s.place())).collect::<Vec<_>>())
    }

    /// The position at a time.
    pub fn at(&self, time: f64) -> [f64; 2] {
        [0, 1].map(|axis| self.position[axis] + self.velocity[axis] * (time - self.time))
    }

    pub fn speed(&self) -> f64 {
        self.velocity[0].hypot(self.velocity[1])
    }
}

/// How fast and how far a track moves, by a straight line through its sightings.
pub struct Travel {
    /// The speed, in pixels a frame.
    pub speed: f64,
    /// The length of the line from the first sighting to the last, in pixels.
    pub distance: f64,
    /// Whether the line is well determined.
    pub is_straight: bool,
    /// Whether the line is well determined, and the object gets clear of where it was.
    is_clearly_moving: bool,
}

impl Travel {
    /// Measures the sightings of one object of this diameter. They are in order of time, and not empty.
    pub fn of(sightings: &[&Sighting], diameter: f64) -> Self {
        let line = LinearMotion::through(sightings);
        let speed = line.map_or(0.0, |line| line.speed());
        let distance = speed * (sightings[sightings.len() - 1].tick - sightings[0].tick) as f64;
        let is_straight =
            sightings.len() >= 5 && line.and_then(|line| line.error).is_some_and(|error| error < 0.1 * speed);
        Self { speed, distance, is_straight, is_clearly_moving: is_straight && distance >= (2.0 * diameter).max(10.0) }
    }
}

/// The plume's speed in pixels a frame: the 90th percentile over the tracks that clearly move, if any do.
pub fn plume_speed(sightings: &[Sighting], tracks: &[Vec<usize>]) -> Option<f64> {
    let travel = |members: &Vec<usize>| {
        let own = most_reliable(sightings, members);
        Travel::of(&own, own[own.len() / 2].equivalent_diameter)
    };
    Sample::unweighted(tracks.iter().map(travel).filter(|travel| travel.is_clearly_moving).map(|travel| travel.speed))
        .quantile(0.9)
}
