//! Grows a flight, which is a candidate ballistic track, from two or three sightings: a Kalman filter predicts each
//! frame, and takes the best sighting in its gate.
//!
//! A sighting is one detection: a centroid and an area in one frame. Scores are log-likelihood ratios of one object
//! against clutter. A sighting is clean, or else deformed by a merge or the border.

use super::candidate::{Flight, Step};
use super::grid::{Grid, around};
use super::kalman::KalmanFilter;
use super::priors::{MotionPriors, SizeClass};
use super::scene::Scene;
use crate::track::sighting::Sighting;
use std::f64::consts::TAU;

/// The cost of an object's appearing or vanishing in mid-view.
const END_COST: f64 = 4.0;
/// The cost of a frame in which a larger blob occludes the object.
const OCCLUDED_COST: f64 = 0.1;
/// The nth miss in a row costs only this over n, since what hid an object in one frame often does so in the next.
const REPEATED_MISS_COST: f64 = 2.0;
/// A search stops when its score has fallen this far below its best, or twice as far if that was high.
const PATIENCE: f64 = 8.0;
/// The most frames in a row without a sighting.
const MAX_GAP: i64 = 100;
/// The most sightings that are scored in one frame.
const MAX_CANDIDATES: usize = 128;

/// Grows flights among the sightings of `scene`, which holds those of one video, indexed by frame and position.
pub struct Follower<'a, F> {
    pub scene: &'a Scene<'a>,
    pub priors: &'a MotionPriors,
    /// Gives the log-density of clutter at a sighting, by its index, or `None` if the sighting may not be taken.
    pub clutter: F,
}

/// The estimate of an object's motion and size during one run of the filter, forwards or backwards in time.
struct TrackState<'a> {
    filter: KalmanFilter,
    log_area: f64,
    /// How many sightings the running means `log_area` and `area` are taken over.
    area_samples: f64,
    area: f64,
    /// The noise priors for objects of this size.
    class: &'a SizeClass,
}

/// A candidate for extending a flight in the next frame: a sighting, by its index, and how well it fits.
#[derive(Clone, Copy)]
struct Association {
    sighting: usize,
    /// What the sighting would add to the flight's score.
    gain: f64,
    clean: bool,
}

impl TrackState<'_> {
    /// The measurement variances of a clean centroid, and of a deformed one whose log-area differs by `change`. A merge
    /// or a cut cannot move a centroid far without changing the area.
    fn variances(&self, change: f64) -> [f64; 2] {
        let shift = (0.04 + 0.2 * change.abs().min(1.0)) * Sighting::diameter_of(self.area);
        [self.class.position_sd, 2.0 * self.class.position_sd + shift].map(|sd| sd * sd)
    }
}

impl<F: Fn(usize) -> Option<f64>> Follower<'_, F> {
    /// Follows the sightings `start` to the flight's end, and from there back to its beginning, which may correct
    /// `start` too. Returns `None` if `start` has fewer than two sightings, or the score is below `min_score`.
    pub fn grow(&self, start: &[usize], min_score: f64) -> Option<Flight> {
        let forward = self.pass(start)?;
        let last_clean = forward.steps.iter().rposition(|step| step.clean)?;
        let min_steps = if min_score < 1.0 { 2 } else { 3 };
        if forward.steps.len() < min_steps || forward.steps[forward.steps.len() - 1].score < min_score.min(0.0) - 2.0 {
            return None;
        }
        let last_three: Vec<usize> = forward.clean().rev().take(3).collect();
        let mut backward = self.pass(&last_three)?;
        backward.steps.reverse();
        // A pass knows little of the path at its own beginning.
        for step in &mut backward.steps {
            let same = forward.steps.binary_search_by_key(&step.sighting, |step| step.sighting);
            step.gain = same.map_or(step.gain, |at| step.gain.max(forward.steps[at].gain));
        }
        backward.steps.extend(&forward.steps[last_clean + 1..]);
        backward.score += forward.score - forward.steps[last_clean].score;
        (backward.score >= min_score && backward.steps.len() >= min_steps).then_some(backward)
    }

    /// Runs the filter over the sightings `start`, and then over the best sighting of each further frame in the same
    /// direction of time, until the object leaves the view or is lost.
    fn pass(&self, start: &[usize]) -> Option<Flight> {
        let scene = self.scene;
        let first = &scene.sightings[*start.first()?];
        let velocity = scene.velocity(start[0], *start.get(1)?);
        let log_area = scene.log_areas[start[0]];
        let class = self.priors.class((log_area + scene.log_areas[start[1]]) / 2.0);
        let (acceleration, sd) = self.priors.acceleration(class, velocity);
        let filter = KalmanFilter::new(first.frame, first.position(), class.position_sd.powi(2), acceleration, sd)
            .with_drag(self.priors.drag);
        let mut state = TrackState { filter, log_area, area_samples: 1.0, area: first.area, class };

        let mut steps = vec![Step { sighting: start[0], clean: true, gain: 0.0, score: 0.0, missed: 0 }];
        let mut score = 0.0;
        let mut missed = 0;
        let mut occluders = Vec::new();
        let mut best_score = f64::MIN;
        let mut best_length = 2;
        let mut slot = scene.slot(start[0]);
        let forwards = start[1] > start[0];
        let left_view = loop {
            slot = if forwards { slot + 1 } else { slot.wrapping_sub(1) };
            let Some(grid) = scene.grids.get(slot) else { break true };
            let gap = (grid.frame - scene.sightings[steps[steps.len() - 1].sighting].frame).abs();
            state.filter.predict(grid.frame);
            let given = start.get(steps.len()).copied();
            let [clean_variance, deformed_variance] = state.variances(1.0);
            if given.is_none() {
                if !scene.in_view(state.filter.position, 3.0 * (state.filter.variance() + deformed_variance).sqrt()) {
                    break true;
                }
                let lost = state.filter.variance() > 400.0 * clean_variance.max(0.06) || (steps.len() == 2 && gap > 4);
                if lost || gap > MAX_GAP || score < best_score - PATIENCE - (best_score / 8.0).clamp(0.0, PATIENCE) {
                    break false;
                }
            }
            let found = match given {
                Some(i) if !grid.members.contains(&i) => None,
                Some(i) if steps.len() == 1 => {
                    let position_density = self.priors.velocity_density(velocity) / (gap * gap) as f64;
                    let likelihood =
                        class.detection_rate * position_density * area_densities(&state, scene.log_areas[i])[0];
                    let gain = likelihood.max(1e-30).ln() - (self.clutter)(i)?;
                    Some(Association { sighting: i, gain, clean: true })
                }
                Some(i) => self.associate(&state, i),
                None => self.best_in_gate(&state, grid, [clean_variance, deformed_variance]),
            };
            let (miss, occluder) = self.miss(&state, grid, gap, found);
            match found.filter(|found| given.is_some() || found.gain > miss) {
                Some(Association { sighting: i, gain, clean }) => {
                    score += gain;
                    let variance = state.variances(scene.log_areas[i] - state.log_area)[usize::from(!clean)];
                    state.filter.update(scene.sightings[i].position(), variance);
                    if clean {
                        state.area_samples = (state.area_samples + 1.0).min(8.0);
                        state.log_area += (scene.log_areas[i] - state.log_area) / state.area_samples;
                        state.area += (scene.sightings[i].area - state.area) / state.area_samples;
                    }
                    steps.push(Step { sighting: i, clean, gain, score, missed });
                    if score > best_score {
                        best_score = score;
                        best_length = steps.len();
                    }
                }
                None if given.is_some_and(|i| grid.members.contains(&i)) => return None,
                None => {
                    score += miss;
                    missed += usize::from(miss < -OCCLUDED_COST && gap == 1);
                    occluders.extend(occluder.map(|occluder| (steps.len(), occluder)));
                }
            }
        };
        if !left_view || score < best_score - END_COST {
            steps.truncate(best_length);
            score = best_score - END_COST;
        }
        let occluders =
            occluders.into_iter().filter(|&(next_step, _)| next_step < steps.len()).map(|(_, blob)| blob).collect();
        (steps.len() >= 2).then(|| Flight {
            missed: steps[steps.len() - 1].missed,
            steps,
            score,
            log_area: state.log_area,
            occluders,
        })
    }

    /// Returns what a missed detection in this frame adds to the score, and the blob that may occlude the object. `gap`
    /// counts the frames since the last sighting, and `rival` is the frame's best association.
    fn miss(&self, state: &TrackState, grid: &Grid, gap: i64, rival: Option<Association>) -> (f64, Option<usize>) {
        if rival.is_some_and(|rival| rival.gain > 0.0) || !self.scene.in_view(state.filter.position, 0.0) {
            return (0.0, None);
        }
        let occluder = grid.occluder(self.scene.sightings, state.filter.position, 1.2 * state.area);
        let unexplained =
            if gap > 1 { -REPEATED_MISS_COST / gap as f64 } else { (1.0 - state.class.detection_rate).ln() };
        (if occluder.is_some() { -OCCLUDED_COST } else { unexplained }, occluder)
    }

    /// The association with the highest gain among a frame's sightings near the predicted position.
    fn best_in_gate(&self, state: &TrackState, grid: &Grid, variances: [f64; 2]) -> Option<Association> {
        let [clean, deformed] = variances.map(|variance| (variance + state.filter.variance()).sqrt());
        grid.within(around(state.filter.position, (4.0 * clean).max(3.0 * deformed)), MAX_CANDIDATES)
            .filter_map(|i| self.associate(state, i))
            .max_by(|a, b| a.gain.total_cmp(&b.gain))
    }

    /// Scores sighting `i` as the object's next. Returns `None` if it may not be taken, or its area is far off.
    fn associate(&self, state: &TrackState, i: usize) -> Option<Association> {
        let change = self.scene.log_areas[i] - state.log_area;
        if change.abs() > 2.5 {
            return None;
        }
        let clutter = (self.clutter)(i)?;
        let square = self.scene.sightings[i].distance(state.filter.position).powi(2);
        let [near, far] = state.variances(change).map(|variance| {
            // Student's t with 10 degrees of freedom, since real errors have tails.
            let variance = variance + state.filter.variance();
            (1.0 + square / (10.0 * variance)).powi(-6) / (TAU * variance)
        });
        let [alike, changed] = area_densities(state, self.scene.log_areas[i]);
        let clean = (1.0 - state.class.deformed) * near * alike;
        let deformed = state.class.deformed * far * changed;
        let gain = (state.class.detection_rate * (clean + deformed)).max(1e-30).ln() - clutter;
        Some(Association { sighting: i, gain, clean: clean > deformed })
    }
}

/// The probability densities of a log-area, for a clean sighting and for a deformed one.
fn area_densities(state: &TrackState, log_area: f64) -> [f64; 2] {
    let own = state.class.log_area_sd * (1.0 + 1.0 / state.area_samples).sqrt();
    // Student's t with 7 degrees of freedom.
    [own, own + 0.5].map(|sd| 0.385 / sd * (1.0 + ((log_area - state.log_area) / sd).powi(2) / 7.0).powi(-4))
}
