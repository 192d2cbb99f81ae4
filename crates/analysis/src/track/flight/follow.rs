//! Grows a flight from two sightings. Its score is the logarithm of how much more likely its
//! sightings are as one object's than by chance.

use super::grid::{Grid, around};
use super::habits::{Class, Habits};
use super::path::Path;
use super::scene::Scene;
use crate::track::Sighting;
use std::f64::consts::TAU;

/// The cost of an object's appearing or vanishing in mid-view.
const END: f64 = 4.0;
/// The cost of a frame spent inside a blob.
const HIDDEN: f64 = 0.1;
/// What hid an object in one frame often does so in the next, so the nth miss costs only this over n.
const STILL_MISSING: f64 = 2.0;
/// A search stops when its score has fallen this far below its best, or twice as far if that was high.
const PATIENCE: f64 = 8.0;
/// The most frames in a row without a sighting.
const LONGEST_GAP: i64 = 100;
/// The most sightings that one step looks at.
const CANDIDATES: usize = 128;

#[derive(Clone, Copy)]
pub struct Step {
    pub sighting: usize,
    /// False if a merge or the border has moved its centre or changed its area.
    pub clean: bool,
    /// How much better the flight is with it than without.
    pub worth: f64,
    /// The score so far, and the frames so far in which nothing hid the object but it was not seen.
    score: f64,
    missed: usize,
}

/// At least two steps are clean.
pub struct Flight {
    pub steps: Vec<Step>,
    pub score: f64,
    pub missed: usize,
    /// The mean logarithm of its clean areas.
    pub size: f64,
    /// Blobs in which it may have been between sightings.
    pub covers: Vec<usize>,
}

impl Flight {
    pub fn members(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        self.steps.iter().map(|step| step.sighting)
    }

    /// The sightings from which it is grown again.
    pub fn start(&self) -> Vec<usize> {
        self.clean().take(3).collect()
    }

    pub fn clean(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        self.steps.iter().filter(|step| step.clean).map(|step| step.sighting)
    }
}

pub struct Follower<'a, F> {
    pub scene: &'a Scene<'a>,
    pub habits: &'a Habits,
    /// The log-density of chance sightings like a given one, or None if it may not be taken.
    pub chance: F,
}

/// An object's state during one pass.
struct Object<'a> {
    path: Path,
    size: f64,
    /// How many sightings `size` is the mean of.
    sized: f64,
    area: f64,
    class: &'a Class,
}

impl Object<'_> {
    /// The variance of a clean centre, and of a deformed one whose size has changed this much. A
    /// merge or a cut cannot move a centre far without changing the area.
    fn variances(&self, change: f64) -> [f64; 2] {
        let shift = (0.04 + 0.2 * change.abs().min(1.0)) * Sighting::diameter_of(self.area);
        [self.class.noise, 2.0 * self.class.noise + shift].map(|sd| sd * sd)
    }
}

impl<F: Fn(usize) -> Option<f64>> Follower<'_, F> {
    /// Follows `start` to its end, and from there back to its beginning, which may correct `start`
    /// too. None if `start` has fewer than two sightings, or the score is below `least`.
    pub fn grow(&self, start: &[usize], least: f64) -> Option<Flight> {
        let out = self.pass(start)?;
        let turn = out.steps.iter().rposition(|step| step.clean)?;
        let shortest = if least < 1.0 { 2 } else { 3 };
        if out.steps.len() < shortest || out.steps[out.steps.len() - 1].score < least.min(0.0) - 2.0 {
            return None;
        }
        let mut back = self.pass(&out.clean().rev().take(3).collect::<Vec<_>>())?;
        back.steps.reverse();
        // A pass knows little of the path at its own beginning.
        for step in &mut back.steps {
            let same = out.steps.binary_search_by_key(&step.sighting, |step| step.sighting);
            step.worth = same.map_or(step.worth, |at| step.worth.max(out.steps[at].worth));
        }
        back.steps.extend(&out.steps[turn + 1..]);
        back.score += out.score - out.steps[turn].score;
        (back.score >= least && back.steps.len() >= shortest).then_some(back)
    }

    /// Takes `start`, and then the best sighting of each frame in the same direction of time.
    fn pass(&self, start: &[usize]) -> Option<Flight> {
        let (scene, first) = (self.scene, &self.scene.sightings[*start.first()?]);
        let (velocity, size) = (scene.velocity(start[0], *start.get(1)?), scene.sizes[start[0]]);
        let class = self.habits.class((size + scene.sizes[start[1]]) / 2.0);
        let (acceleration, sd) = self.habits.acceleration(class, velocity);
        let path =
            Path::new(first.frame, first.place(), class.noise.powi(2), acceleration, sd).with_drag(self.habits.drag);
        let mut object = Object { path, size, sized: 1.0, area: first.area, class };

        let mut steps = vec![Step { sighting: start[0], clean: true, worth: 0.0, score: 0.0, missed: 0 }];
        let (mut score, mut missed, mut covers) = (0.0, 0, Vec::new());
        let (mut best, mut length) = (f64::MIN, 2);
        let (mut slot, forwards) = (scene.slot(start[0]), start[1] > start[0]);
        let left_view = loop {
            slot = if forwards { slot + 1 } else { slot.wrapping_sub(1) };
            let Some(grid) = scene.grids.get(slot) else { break true };
            let gap = (grid.frame - scene.sightings[steps[steps.len() - 1].sighting].frame).abs();
            object.path.advance(grid.frame);
            let given = start.get(steps.len()).copied();
            let [noise, blur] = object.variances(1.0);
            if given.is_none() {
                if !scene.in_view(object.path.place, 3.0 * (object.path.variance() + blur).sqrt()) {
                    break true;
                }
                let lost = object.path.variance() > 400.0 * noise.max(0.06) || (steps.len() == 2 && gap > 4);
                if lost || gap > LONGEST_GAP || score < best - PATIENCE - (best / 8.0).clamp(0.0, PATIENCE) {
                    break false;
                }
            }
            let found = match given {
                Some(i) if !grid.members.contains(&i) => None,
                Some(i) if steps.len() == 1 => {
                    let place = self.habits.velocity_density(velocity) / (gap * gap) as f64;
                    let likelihood = class.seen * place * size_densities(&object, scene.sizes[i])[0];
                    Some((i, likelihood.max(1e-30).ln() - (self.chance)(i)?, true))
                }
                Some(i) => self.weigh(&object, i),
                None => self.best(&object, grid, [noise, blur]),
            };
            let (miss, cover) = self.miss(&object, grid, gap, found);
            match found.filter(|found| given.is_some() || found.1 > miss) {
                Some((i, gain, clean)) => {
                    score += gain;
                    let variance = object.variances(scene.sizes[i] - object.size)[usize::from(!clean)];
                    object.path.observe(scene.sightings[i].place(), variance);
                    if clean {
                        object.sized = (object.sized + 1.0).min(8.0);
                        object.size += (scene.sizes[i] - object.size) / object.sized;
                        object.area += (scene.sightings[i].area - object.area) / object.sized;
                    }
                    steps.push(Step { sighting: i, clean, worth: gain, score, missed });
                    if score > best {
                        (best, length) = (score, steps.len());
                    }
                }
                None if given.is_some_and(|i| grid.members.contains(&i)) => return None,
                None => {
                    score += miss;
                    missed += usize::from(miss < -HIDDEN && gap == 1);
                    covers.extend(cover.map(|cover| (steps.len(), cover)));
                }
            }
        };
        if !left_view || score < best - END {
            steps.truncate(length);
            score = best - END;
        }
        let covers = covers.into_iter().filter(|cover| cover.0 < steps.len()).map(|cover| cover.1).collect();
        (steps.len() >= 2).then(|| Flight {
            missed: steps[steps.len() - 1].missed,
            steps,
            score,
            size: object.size,
            covers,
        })
    }

    /// What it adds to the score to take nothing in this frame, and the blob that may be the reason.
    fn miss(&self, object: &Object, grid: &Grid, gap: i64, rival: Option<(usize, f64, bool)>) -> (f64, Option<usize>) {
        if rival.is_some_and(|rival| rival.1 > 0.0) || !self.scene.in_view(object.path.place, 0.0) {
            return (0.0, None);
        }
        let cover = grid.cover(self.scene.sightings, object.path.place, 1.2 * object.area);
        let unexplained = if gap > 1 { -STILL_MISSING / gap as f64 } else { (1.0 - object.class.seen).ln() };
        (if cover.is_some() { -HIDDEN } else { unexplained }, cover)
    }

    fn best(&self, object: &Object, grid: &Grid, variances: [f64; 2]) -> Option<(usize, f64, bool)> {
        let [clean, deformed] = variances.map(|variance| (variance + object.path.variance()).sqrt());
        grid.within(around(object.path.place, (4.0 * clean).max(3.0 * deformed)), CANDIDATES)
            .filter_map(|i| self.weigh(object, i))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// A sighting, what it would add to the score, and whether it is clean.
    fn weigh(&self, object: &Object, i: usize) -> Option<(usize, f64, bool)> {
        let change = self.scene.sizes[i] - object.size;
        if change.abs() > 2.5 {
            return None;
        }
        let chance = (self.chance)(i)?;
        let square = self.scene.sightings[i].distance(object.path.place).powi(2);
        let [near, far] = object.variances(change).map(|variance| {
            // Student's t with 10 degrees of freedom, since real errors have tails.
            let variance = variance + object.path.variance();
            (1.0 + square / (10.0 * variance)).powi(-6) / (TAU * variance)
        });
        let [alike, changed] = size_densities(object, self.scene.sizes[i]);
        let (clean, deformed) = ((1.0 - object.class.deformed) * near * alike, object.class.deformed * far * changed);
        Some((i, (object.class.seen * (clean + deformed)).max(1e-30).ln() - chance, clean > deformed))
    }
}

/// The density of a size, for a clean sighting and for a deformed one.
fn size_densities(object: &Object, size: f64) -> [f64; 2] {
    let own = object.class.size_noise * (1.0 + 1.0 / object.sized).sqrt();
    // Student's t with 7 degrees of freedom.
    [own, own + 0.5].map(|sd| 0.385 / sd * (1.0 + ((size - object.size) / sd).powi(2) / 7.0).powi(-4))
}
