//! COCO's average precision and recall. Each frame is matched alone, so tallies can be added in any order.

use super::detection::Detection;
use anyhow::{Context, Result};
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Detections with a lower score are left out.
pub const MIN_SCORE: f64 = 0.001;
/// The most detections of one class that count in a frame.
const MAX_BOXES: usize = 100;
/// The number of IoU thresholds, which are 0.5, 0.55 and so on.
const IOU_LEVELS: usize = 10;
/// The points of recall at which precision is read.
const RECALL_POINTS: usize = 101;
/// COCO's ranges of area: all, small, medium and large. An area on a limit belongs to both sides.
const AREA_RANGES: [[f64; 2]; 4] = [[0.0, 1e10], [0.0, 1024.0], [1024.0, 9216.0], [9216.0, 1e10]];

/// Whether the IoU is that of the objects' boxes or of their masks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Overlap {
    Boxes,
    Masks,
}

/// The matches of any number of frames, from which [`Scores`] are computed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    classes: BTreeMap<String, ClassTally>,
    frames: i64,
    /// Frames that have true boxes and no result.
    pub unlabelled_frames: i64,
}

/// The matches of one class.
#[derive(Debug, Default, Serialize, Deserialize)]
struct ClassTally {
    /// The number of true objects in each area range.
    objects: [usize; AREA_RANGES.len()],
    guesses: Vec<Outcome>,
}

/// How one detection was matched.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(from = "StoredOutcome", into = "StoredOutcome")]
struct Outcome {
    score: f64,
    /// The id of the box's frame in its COCO file.
    image_id: Option<i64>,
    /// The box's rank by score among those of its class in its frame.
    rank: usize,
    /// Each of the two sets has a [`bit`] for each area range and level of IoU. A box in neither is ignored there.
    true_positive: u64,
    false_positive: u64,
}

/// An [`Outcome`] is serialised without its fields' names, since a tally holds one for every box.
#[derive(Serialize, Deserialize)]
struct StoredOutcome(f64, Option<i64>, usize, u64, u64);

impl From<StoredOutcome> for Outcome {
    fn from(StoredOutcome(score, image_id, rank, true_positive, false_positive): StoredOutcome) -> Self {
        Self { score, image_id, rank, true_positive, false_positive }
    }
}

impl From<Outcome> for StoredOutcome {
    fn from(outcome: Outcome) -> Self {
        Self(outcome.score, outcome.image_id, outcome.rank, outcome.true_positive, outcome.false_positive)
    }
}

/// COCO's twelve figures, and the frames behind them. The fields are optional so that, where there is no result, each
/// field reads as NULL in SQL.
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

/// Point `i` of `count` from `first` to `last`, rounded as by `numpy.linspace`. The rounding matters, since an IoU or a
/// recall often equals such a point exactly.
fn linspace(first: f64, last: f64, count: usize, i: usize) -> f64 {
    if i + 1 == count { last } else { i as f64 * ((last - first) / (count - 1) as f64) + first }
}

/// The bit that stands for one area range and level of IoU.
fn bit(size: usize, level: usize) -> u64 {
    1 << (size * IOU_LEVELS + level)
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
    /// Matches one frame's detections to its true objects, and adds the result.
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

    /// The memory that the tally holds.
    pub fn bytes(&self) -> usize {
        self.classes.values().map(|class| class.guesses.capacity() * size_of::<Outcome>()).sum()
    }

    /// Computes the scores. Fails if two classes differ only in spelling.
    pub fn scores(&mut self) -> Result<Scores> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
        if let Some(twin) = self.classes.keys().duplicates_by(|name| plain(name)).next() {
            let spellings = self.classes.keys().filter(|name| plain(name) == plain(twin)).format("' and '");
            anyhow::bail!("the classes '{spellings}' would never match: spell them alike");
        }
        // Ties go by the frame's id, as in pycocotools. Failing that the worse is first, so the rows' order is no matter.
        let tie = |o: &Outcome| (o.image_id, o.rank, o.true_positive, !o.false_positive);
        let order = |a: &Outcome, b: &Outcome| b.score.total_cmp(&a.score).then(tie(a).cmp(&tie(b)));
        self.classes.values_mut().for_each(|class| class.guesses.sort_by(order));
        let mean = |size: usize, levels: std::ops::Range<usize>, figure: &dyn Fn(&ClassTally, usize) -> f64| {
            let present = self.classes.values().filter(|class| class.objects[size] > 0);
            let figures = iproduct!(present, levels).map(|(class, level)| figure(class, level)).collect_vec();
            (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
        };
        let ap = |size, levels| mean(size, levels, &|class, level| class.precision(size, level));
        let ar = |size, max_boxes| mean(size, 0..IOU_LEVELS, &|class, level| class.recall(size, level, max_boxes));
        Ok(Scores {
            ap: ap(0, 0..IOU_LEVELS),
            ap50: ap(0, 0..1),
            ap75: ap(0, 5..6),
            ap_small: ap(1, 0..IOU_LEVELS),
            ap_medium: ap(2, 0..IOU_LEVELS),
            ap_large: ap(3, 0..IOU_LEVELS),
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

impl ClassTally {
    /// Matches one frame greedily. `found` has the highest score first, and each takes the free true object that it
    /// overlaps most, with a preference for one that counts in the area range.
    fn add(&mut self, truth: &[&Detection], found: &[&Detection], id: Option<i64>, overlap: Overlap) -> Result<()> {
        let fits =
            |object: &Detection, size: usize| (AREA_RANGES[size][0]..=AREA_RANGES[size][1]).contains(&object.area);
        let counts = |i: usize, size: usize| !truth[i].crowd && fits(truth[i], size);
        for (size, count) in self.objects.iter_mut().enumerate() {
            *count += (0..truth.len()).filter(|&i| counts(i, size)).count();
        }
        let mut taken = vec![0u64; truth.len()];
        for (rank, object) in found.iter().enumerate() {
            let overlaps: Vec<f64> = truth.iter().map(|truth| overlap.of(truth, object)).try_collect()?;
            let near = (0..truth.len()).filter(|&i| overlaps[i] >= 0.5).collect_vec();
            let mut true_positive = 0;
            let mut false_positive = 0;
            for (size, level) in iproduct!(0..AREA_RANGES.len(), 0..IOU_LEVELS) {
                let bit = bit(size, level);
                let min_iou = linspace(0.5, 0.95, IOU_LEVELS, level);
                let open = near.iter().filter(|&&i| overlaps[i] >= min_iou && (truth[i].crowd || taken[i] & bit == 0));
                let better = |&&a: &&usize, &&b: &&usize| {
                    counts(a, size).cmp(&counts(b, size)).then(overlaps[a].total_cmp(&overlaps[b]))
                };
                match open.max_by(better).copied() {
                    Some(i) => {
                        taken[i] |= bit;
                        true_positive |= if counts(i, size) { bit } else { 0 };
                    }
                    None if fits(object, size) => false_positive |= bit,
                    None => {}
                }
            }
            self.guesses.push(Outcome {
                score: object.confidence(),
                image_id: id,
                rank,
                true_positive,
                false_positive,
            });
        }
        Ok(())
    }

    /// The average precision: the mean, over the points of recall, of the best precision at that recall or more.
    fn precision(&self, size: usize, level: usize) -> f64 {
        let bit = bit(size, level);
        let mut at_each_hit = Vec::new();
        for (guesses, guess) in
            (1..).zip(self.guesses.iter().filter(|guess| (guess.true_positive | guess.false_positive) & bit != 0))
        {
            if guess.true_positive & bit != 0 {
                at_each_hit.push((at_each_hit.len() + 1) as f64 / f64::from(guesses));
            }
        }
        let mut best = 0f64;
        let mut total = 0.0;
        for point in (0..RECALL_POINTS).rev().map(|i| linspace(0.0, 1.0, RECALL_POINTS, i)) {
            while !at_each_hit.is_empty() && at_each_hit.len() as f64 / self.objects[size] as f64 >= point {
                best = best.max(at_each_hit.pop().unwrap_or(0.0));
            }
            total += best;
        }
        total / RECALL_POINTS as f64
    }

    /// The share of the true objects that are found by the best `max_boxes` detections of their frames.
    fn recall(&self, size: usize, level: usize, max_boxes: usize) -> f64 {
        let hits =
            self.guesses.iter().filter(|guess| guess.rank < max_boxes && guess.true_positive & bit(size, level) != 0);
        hits.count() as f64 / self.objects[size] as f64
    }
}
