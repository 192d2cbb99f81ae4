//! COCO's average precision and recall. Each frame is matched alone, so tallies can be added in any order.

use super::Detection;
use anyhow::{Context, Result};
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Lower scores are left out.
pub const MIN_SCORE: f64 = 0.001;
/// Of each class in a frame, only the best count.
const MAX_BOXES: usize = 100;
/// The levels of IoU: 0.5, 0.55 and so on.
const LEVELS: usize = 10;
/// The points of recall at which precision is read.
const POINTS: usize = 101;
/// All, small, medium and large. An area on a limit belongs to both sides.
const SIZES: [[f64; 2]; 4] = [[0.0, 1e10], [0.0, 1024.0], [1024.0, 9216.0], [9216.0, 1e10]];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Overlap {
    Boxes,
    Masks,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    classes: BTreeMap<String, Class>,
    frames: i64,
    /// Frames that have true boxes and no result.
    pub unlabelled_frames: i64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Class {
    /// The true objects of each size.
    objects: [usize; SIZES.len()],
    guesses: Vec<Guess>,
}

/// A found box: its score, its frame's id, its rank in that frame, and for each size and level a bit that says
/// whether it is right, and one that says whether it is wrong. One that is neither does not count.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Guess(f64, Option<i64>, usize, u64, u64);

/// The fields are optional so that those of a NULL struct are NULL too.
#[derive(Default, Serialize, Deserialize)]
pub struct Scores {
    pub ap: Option<f64>,
    pub ap50: Option<f64>,
    pub ap75: Option<f64>,
    pub ap_small: Option<f64>,
    pub ap_medium: Option<f64>,
    pub ap_large: Option<f64>,
    pub ar1: Option<f64>,
    pub ar10: Option<f64>,
    pub ar100: Option<f64>,
    pub ar_small: Option<f64>,
    pub ar_medium: Option<f64>,
    pub ar_large: Option<f64>,
    pub frames: Option<i64>,
    pub unlabelled_frames: Option<i64>,
}

/// Point `i` of `count` from `first` to `last`, rounded as by `numpy.linspace`. An IoU or a recall often equals one.
fn spaced(first: f64, last: f64, count: usize, i: usize) -> f64 {
    if i + 1 == count { last } else { i as f64 * ((last - first) / (count - 1) as f64) + first }
}

fn bit(size: usize, level: usize) -> u64 {
    1 << (size * LEVELS + level)
}

impl Overlap {
    /// The IoU, or for a crowd, the share of the found object that lies in it.
    fn of(self, truth: &Detection, found: &Detection) -> Result<f64> {
        let (shared, true_area, found_area) = match self {
            Self::Boxes => (found.rect.shared_area(truth.rect), truth.rect.area(), found.rect.area()),
            Self::Masks => {
                let (truth, found) = truth.mask.as_ref().zip(found.mask.as_ref()).context("no mask")?;
                (truth.combine(found, |a, b| a && b)?.area().into(), truth.area().into(), found.area().into())
            }
        };
        let whole = if truth.crowd { found_area } else { found_area + true_area - shared };
        Ok(if shared > 0.0 { shared / whole } else { 0.0 })
    }
}

impl Tally {
    pub fn add(&mut self, truth: &[Detection], found: &[Detection], overlap: Overlap) -> Result<()> {
        let all = || found.iter().chain(truth);
        if let Some(bare) = all().find(|object| overlap == Overlap::Masks && object.mask.is_none()) {
            anyhow::bail!("a box of the class '{}' has no mask, so only 'boxes' can be scored", bare.class);
        }
        self.frames += 1;
        let image_id = all().find_map(|object| object.image_id);
        let mut truth = truth.iter().into_group_map_by(|object| &object.class);
        let mut found =
            found.iter().filter(|object| object.confidence() >= MIN_SCORE).into_group_map_by(|object| &object.class);
        for name in all().map(|object| &object.class).unique() {
            let [truth, mut found] = [&mut truth, &mut found].map(|side| side.remove(name).unwrap_or_default());
            found.sort_by(|a, b| b.confidence().total_cmp(&a.confidence()));
            found.truncate(MAX_BOXES);
            self.classes.entry(name.clone()).or_default().add(&truth, &found, image_id, overlap)?;
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.frames += other.frames;
        self.unlabelled_frames += other.unlabelled_frames;
        for (name, theirs) in other.classes {
            let ours = self.classes.entry(name).or_default();
            ours.objects.iter_mut().zip(theirs.objects).for_each(|(count, more)| *count += more);
            ours.guesses.extend(theirs.guesses);
        }
    }

    pub fn bytes(&self) -> usize {
        self.classes.values().map(|class| class.guesses.capacity() * size_of::<Guess>()).sum()
    }

    pub fn scores(&mut self) -> Result<Scores> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
        if let Some(twin) = self.classes.keys().duplicates_by(|name| plain(name)).next() {
            let spellings = self.classes.keys().filter(|name| plain(name) == plain(twin)).format("' and '");
            anyhow::bail!("the classes '{spellings}' would never match: spell them alike");
        }
        // Ties go by the frame's id, as in pycocotools. Failing that the worse is first, so the rows' order is no matter.
        let order = |a: &Guess, b: &Guess| b.0.total_cmp(&a.0).then((a.1, a.2, a.3, !a.4).cmp(&(b.1, b.2, b.3, !b.4)));
        self.classes.values_mut().for_each(|class| class.guesses.sort_by(order));
        let mean = |size: usize, levels: std::ops::Range<usize>, figure: &dyn Fn(&Class, usize) -> f64| {
            let present = self.classes.values().filter(|class| class.objects[size] > 0);
            let figures = iproduct!(present, levels).map(|(class, level)| figure(class, level)).collect_vec();
            (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
        };
        let ap = |size, levels| mean(size, levels, &|class, level| class.precision(size, level));
        let ar = |size, most| mean(size, 0..LEVELS, &|class, level| class.recall(size, level, most));
        Ok(Scores {
            ap: ap(0, 0..LEVELS),
            ap50: ap(0, 0..1),
            ap75: ap(0, 5..6),
            ap_small: ap(1, 0..LEVELS),
            ap_medium: ap(2, 0..LEVELS),
            ap_large: ap(3, 0..LEVELS),
            ar1: ar(0, 1),
            ar10: ar(0, 10),
            ar100: ar(0, MAX_BOXES),
            ar_small: ar(1, MAX_BOXES),
            ar_medium: ar(2, MAX_BOXES),
            ar_large: ar(3, MAX_BOXES),
            frames: Some(self.frames),
            unlabelled_frames: Some(self.unlabelled_frames),
        })
    }
}

impl Class {
    /// `found` has the highest score first. Each takes the free object that it overlaps most, one that counts if it can.
    fn add(&mut self, truth: &[&Detection], found: &[&Detection], id: Option<i64>, overlap: Overlap) -> Result<()> {
        let fits = |object: &Detection, size: usize| (SIZES[size][0]..=SIZES[size][1]).contains(&object.area);
        let counts = |i: usize, size: usize| !truth[i].crowd && fits(truth[i], size);
        for (size, count) in self.objects.iter_mut().enumerate() {
            *count += (0..truth.len()).filter(|&i| counts(i, size)).count();
        }
        let mut taken = vec![0u64; truth.len()];
        for (rank, object) in found.iter().enumerate() {
            let overlaps: Vec<f64> = truth.iter().map(|truth| overlap.of(truth, object)).try_collect()?;
            let near = (0..truth.len()).filter(|&i| overlaps[i] >= 0.5).collect_vec();
            let (mut right, mut wrong) = (0, 0);
            for (size, level) in iproduct!(0..SIZES.len(), 0..LEVELS) {
                let (bit, least) = (bit(size, level), spaced(0.5, 0.95, LEVELS, level));
                let open = near.iter().filter(|&&i| overlaps[i] >= least && (truth[i].crowd || taken[i] & bit == 0));
                let better = |&&a: &&usize, &&b: &&usize| {
                    counts(a, size).cmp(&counts(b, size)).then(overlaps[a].total_cmp(&overlaps[b]))
                };
                match open.max_by(better).copied() {
                    Some(i) => {
                        taken[i] |= bit;
                        right |= if counts(i, size) { bit } else { 0 };
                    }
                    None if fits(object, size) => wrong |= bit,
                    None => {}
                }
            }
            self.guesses.push(Guess(object.confidence(), id, rank, right, wrong));
        }
        Ok(())
    }

    /// The mean, over the points of recall, of the best precision at that recall or more.
    fn precision(&self, size: usize, level: usize) -> f64 {
        let (bit, mut at_each_hit) = (bit(size, level), Vec::new());
        for (guesses, guess) in (1..).zip(self.guesses.iter().filter(|guess| (guess.3 | guess.4) & bit != 0)) {
            if guess.3 & bit != 0 {
                at_each_hit.push((at_each_hit.len() + 1) as f64 / f64::from(guesses));
            }
        }
        let (mut best, mut total) = (0f64, 0.0);
        for point in (0..POINTS).rev().map(|i| spaced(0.0, 1.0, POINTS, i)) {
            while !at_each_hit.is_empty() && at_each_hit.len() as f64 / self.objects[size] as f64 >= point {
                best = best.max(at_each_hit.pop().unwrap_or(0.0));
            }
            total += best;
        }
        total / POINTS as f64
    }

    fn recall(&self, size: usize, level: usize, most: usize) -> f64 {
        let hits = self.guesses.iter().filter(|guess| guess.2 < most && guess.3 & bit(size, level) != 0);
        hits.count() as f64 / self.objects[size] as f64
    }
}
