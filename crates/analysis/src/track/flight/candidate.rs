//! A flight: a candidate track of an object on a ballistic path, with its score.
//!
//! A sighting is one detection: a centroid and an area in one frame. A score is a log-likelihood ratio: how much more
//! likely the sightings are as one object's than as clutter.

/// The score of a flight that is beyond doubt.
pub const CERTAIN_SCORE: f64 = 14.0;

/// One sighting on a flight.
#[derive(Clone, Copy)]
pub struct Step {
    /// The sighting's index in the scene.
    pub sighting: usize,
    /// False if a merge or the border has moved the sighting's centroid or changed its area.
    pub clean: bool,
    /// What the sighting adds to the flight's score.
    pub gain: f64,
    /// The flight's score up to and including this step.
    pub score: f64,
    /// The missed detections before this step.
    pub missed: usize,
}

/// A candidate track. At least two of its steps are clean.
pub struct Flight {
    pub steps: Vec<Step>,
    pub score: f64,
    /// The missed detections: gaps that begin where nothing occludes the object.
    pub missed: usize,
    /// The mean logarithm of the clean sightings' areas.
    pub log_area: f64,
    /// The sightings of larger blobs that may have hidden the object between its own.
    pub occluders: Vec<usize>,
}

impl Flight {
    /// The indices of all the flight's sightings.
    pub fn members(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        self.steps.iter().map(|step| step.sighting)
    }

    /// The first three clean sightings, from which the flight can be grown again.
    pub fn start(&self) -> Vec<usize> {
        self.clean().take(3).collect()
    }

    /// The indices of the flight's clean sightings.
    pub fn clean(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        self.steps.iter().filter(|step| step.clean).map(|step| step.sighting)
    }
}
