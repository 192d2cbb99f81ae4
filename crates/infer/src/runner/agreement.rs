//! Compares a GPU plan's prediction with a reference prediction, and sets the tolerances for their differences.
//!
//! Rounding flips a pixel that lies at the threshold, or swaps two boxes of nearly equal score. In a small mask one
//! such pixel would decide the IoU. So a single frame is judged only by the differences that the reference's scores do
//! not explain. In fp16, all checked frames together are also judged by every difference.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider. A card is the TOML file that
//! describes a model's preprocessing and postprocessing.

use crate::postprocess::{Prediction, Probabilities};
use crate::{Card, Task};
use anyhow::{Result, bail};
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::Mask;
use itertools::Itertools;
use std::ops::AddAssign;

/// Logits this far apart count as equal in fp16. With every layer rounded to fp16, the built-in model's logits move by
/// up to 0.1 on real videos.
pub const FP16_MARGIN: f64 = 0.2;
/// The margin for float32 on two different devices.
pub const FLOAT32_MARGIN: f64 = 0.01;
/// The margin for a graph that was quantised or exported in fp16, which rounds differently on each device in any plan.
pub const LOW_PRECISION_MARGIN: f64 = 0.5;
/// The probability of a box or a class may differ by this share of the margin.
const PROBABILITY_SHARE: f64 = 0.1;

/// The share of a mask's pixels that may differ, for an IoU of 0.999.
const MASK_SHARE: f64 = 0.001;
/// The share of boxes, or of a class's probability, that may differ.
const OTHER_SHARE: f64 = 0.01;
/// Up to this many differences are put down to chance, however few pixels or boxes have been checked.
const NOISE_FLOOR: f64 = 8.0;

/// Two boxes are one if their edges are within this many pixels, or within `OTHER_SHARE` of their size.
const EDGE_PIXELS: f64 = 0.5;
/// NMS may have suppressed a box in favour of another that overlaps it by this much.
const SUPPRESSING_IOU: f64 = 0.1;

/// The differences between two predictions, in pixels or boxes. A classifier's frame counts as 1, and differs by the
/// largest change in a probability.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct DiffCounts {
    /// The pixels or boxes that either prediction has.
    pub total: f64,
    /// The pixels or boxes that only one prediction has.
    pub differing: f64,
    /// The differences that scores within the margin do not explain.
    pub unexplained: f64,
}

impl DiffCounts {
    /// Compares two predictions, with `margin` in logits. A segmenter's reference must be its probabilities.
    pub fn of(card: &Card, candidate: &Prediction, reference: &Prediction, margin: f64) -> Result<Self> {
        let tolerance = PROBABILITY_SHARE * margin;
        Ok(match (candidate, reference) {
            (Prediction::Mask(mask), Prediction::Probabilities(reference)) => of_masks(card, mask, reference, margin)?,
            (Prediction::Probabilities(own), Prediction::Probabilities(reference)) => {
                of_masks(card, &own.mask(card)?, reference, margin)?
            }
            (Prediction::Boxes(own), Prediction::Boxes(reference)) => {
                of_boxes(own, reference, card.threshold(), tolerance)
            }
            (Prediction::Classes(own), Prediction::Classes(reference)) => {
                let differing = own.iter().zip(reference).map(|(a, b)| f64::from((a - b).abs())).fold(0.0, f64::max);
                Self { total: 1.0, differing, unexplained: f64::from(differing > tolerance) }
            }
            _ => bail!("the predictions are of different kinds"),
        })
    }

    /// The share that does not differ, which for masks is their IoU. Two empty predictions give `None`.
    pub fn agreement(self) -> Option<f64> {
        (self.total > 0.0).then(|| 1.0 - self.differing / self.total)
    }

    /// Whether the two predictions have any pixel or box in common.
    pub fn has_matches(self) -> bool {
        self.total > self.differing
    }

    /// Whether one frame's unexplained differences are beyond the tolerance.
    pub fn fails_alone(self, task: Task) -> bool {
        self.unexplained > allowed_share(task) * self.total
    }

    /// Whether the differences of many frames exceed the tolerance by more than three standard deviations of a count.
    pub fn fails_pooled(self, task: Task) -> bool {
        let allowed = allowed_share(task) * self.total;
        self.differing > allowed + 3.0 * allowed.sqrt() + NOISE_FLOOR
    }

    /// The differences in words, for a message.
    pub fn describe(self, task: Task) -> String {
        let Self { total, differing, .. } = self;
        match task {
            Task::Segment => {
                format!("{differing} of {total} pixels differ, for an IoU of {:.4}", 1.0 - differing / total)
            }
            Task::Detect => format!("{differing} of {total} boxes differ"),
            Task::Classify => format!("a class's probability differs by {:.3}", differing / total),
        }
    }
}

impl AddAssign for DiffCounts {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.differing += other.differing;
        self.unexplained += other.unexplained;
    }
}

/// Whether two runs of the plain graph have given the same probabilities, however low. Boxes have none to compare.
pub fn have_same_scores(a: &Prediction, b: &Prediction) -> bool {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-6 + 0.05 * a.max(*b);
    match (a, b) {
        (Prediction::Probabilities(a), Prediction::Probabilities(b)) => a.values().zip(b.values()).all(is_close),
        (Prediction::Classes(a), Prediction::Classes(b)) => a.iter().zip(b).all(is_close),
        _ => true,
    }
}

/// The share of a task's pixels, boxes or probability that may differ.
fn allowed_share(task: Task) -> f64 {
    if task == Task::Segment { MASK_SHARE } else { OTHER_SHARE }
}

/// Counts differing pixels. A pixel is explained if moving the reference's threshold by `margin` would flip it.
fn of_masks(card: &Card, mask: &Mask, reference: &Probabilities, margin: f64) -> Result<DiffCounts> {
    let [shared, own, theirs] = mask.overlap(&reference.mask(card)?)?;
    let total = own + theirs - shared;
    if shared == total {
        return Ok(DiffCounts { total, ..DiffCounts::default() });
    }
    let [certain_and_found, _, certain] = mask.overlap(&reference.mask_with_margin(card, margin)?)?;
    let [possible_and_found, ..] = mask.overlap(&reference.mask_with_margin(card, -margin)?)?;
    let unexplained = (certain - certain_and_found) + (own - possible_and_found);
    // A graph that applies its own threshold gives no score that could explain a flipped pixel.
    let has_scores = reference.values().map(|value| value.to_bits()).unique().nth(2).is_some();
    let spare = if has_scores || 2.0 * shared <= total { 0.0 } else { NOISE_FLOOR };
    Ok(DiffCounts { total, differing: total - shared, unexplained: (unexplained - spare).max(0.0) })
}

/// Counts unmatched boxes. A box is explained if a change of `tolerance` in a score could have put it across the
/// threshold, changed what NMS keeps, or broken a tie.
fn of_boxes(own: &[Detection], reference: &[Detection], threshold: f64, tolerance: f64) -> DiffCounts {
    let is_same = |a: &Detection, b: &Detection| {
        let reach = [a.rect.width, a.rect.height].map(|side| (OTHER_SHARE * side).max(EDGE_PIXELS));
        let edges = a.rect.edges().into_iter().zip(b.rect.edges());
        a.class == b.class
            && (a.confidence() - b.confidence()).abs() <= tolerance
            && edges.enumerate().all(|(i, (a, b))| (a - b).abs() <= reach[i % 2])
    };
    let mut missing: Vec<&Detection> = reference.iter().collect();
    let mut extra = Vec::new();
    for found in own {
        match missing.iter().position(|other| is_same(found, other)) {
            Some(position) => drop(missing.remove(position)),
            None => extra.push(found),
        }
    }
    let is_explained = |lone: &Detection, others: &[Detection], lone_others: &[&Detection]| {
        // Lists of equal length may both have been truncated, by the card's `max_boxes` or within the graph.
        let last = others.last().filter(|_| own.len() == reference.len());
        let cutoff = last.map_or(threshold, Detection::confidence);
        let suppresses = |other: &Detection| {
            other.class == lone.class
                && other.confidence() >= lone.confidence() - tolerance
                && other.rect.iou(lone.rect) > SUPPRESSING_IOU
        };
        let is_near = |score: f64| (lone.confidence() - score).abs() <= tolerance;
        // On a flat background many anchors tie, and two devices keep different ones.
        let is_tied = |other: &&Detection| other.class == lone.class && is_near(other.confidence());
        is_near(cutoff) || others.iter().any(suppresses) || lone_others.iter().any(is_tied)
    };
    let unexplained = extra.iter().filter(|lone| !is_explained(lone, reference, &missing)).count()
        + missing.iter().filter(|lone| !is_explained(lone, own, &extra)).count();
    DiffCounts {
        total: (own.len() + missing.len()) as f64,
        differing: (extra.len() + missing.len()) as f64,
        unexplained: unexplained as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use framelake_analysis::boxes::Rect;
    use proptest::prelude::*;

    fn card(task: &str, keys: &str) -> Card {
        Card::parse(&format!("task = '{task}'\n{keys}\nscale = {{ method = 'minmax' }}")).unwrap()
    }

    /// The probabilities of a frame of one row. Exclusive classes share a softmax.
    fn segmented(card: &Card, logits: &[Vec<f64>]) -> Prediction {
        let probability = |plane: &Vec<f64>, at: usize| {
            let total =
                if card.exclusive { logits.iter().map(|other| other[at].exp()).sum() } else { 1.0 + plane[at].exp() };
            (plane[at].exp() / total) as f32
        };
        let planes = logits.iter().map(|plane| (0..plane.len()).map(|at| probability(plane, at)).collect()).collect();
        Prediction::Probabilities(Probabilities::new(card, [1, logits[0].len()], planes))
    }

    fn diff(card: &Card, own: &[f64], reference: &[f64]) -> DiffCounts {
        DiffCounts::of(card, &segmented(card, &[own.into()]), &segmented(card, &[reference.into()]), FP16_MARGIN)
            .unwrap()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rounding_within_the_margin_is_always_explained(
            pixels in prop::collection::vec(prop::array::uniform3((-0.5..0.5f64, -0.049..0.049f64)), 1..200),
            keys in prop::sample::select(vec![
                "classes = ['a', 'b', 'c']",
                "classes = ['a', 'b', 'c']\nmin_area = 3\nthreshold = [0.45, { percentile = 70 }, 0.55]",
                "classes = ['background', 'b', 'c']\nexclusive = true\nmin_area = 2",
                "classes = ['a', 'b', 'c']\nexclusive = true\nthreshold = 0.4",
            ]),
        ) {
            let card = card("segment", &format!("output = 'logit'\n{keys}"));
            let side = |error: f64| {
                let plane = |class: usize| pixels.iter().map(|pixel| pixel[class].0 + error * pixel[class].1).collect();
                segmented(&card, &(0..3).map(plane).collect_vec())
            };
            prop_assert_eq!(DiffCounts::of(&card, &side(1.0), &side(0.0), FP16_MARGIN).unwrap().unexplained, 0.0);
        }
    }

    #[test]
    fn a_pixel_at_the_threshold_passes_but_a_lost_one_does_not() {
        let card = card("segment", "output = 'logit'");
        let flipped = diff(&card, &[5.0, -0.01, -5.0], &[5.0, 0.01, -5.0]);
        assert_eq!(flipped, DiffCounts { total: 2.0, differing: 1.0, unexplained: 0.0 });
        assert!(!flipped.fails_alone(Task::Segment) && !flipped.fails_pooled(Task::Segment));
        assert!(diff(&card, &[5.0, -5.0, -5.0], &[5.0, 1.0, -5.0]).fails_alone(Task::Segment));
        assert!(diff(&card, &[5.0, 1.0, 1.0], &[5.0, 1.0, -1.0]).fails_alone(Task::Segment));
    }

    #[test]
    fn a_graph_that_gives_no_scores_may_flip_a_few_pixels_of_a_mask_that_it_finds() {
        let card = card("segment", "output = 'logit'");
        let fails = |own: usize, reference: usize| {
            let [own, reference] = [own, reference].map(|area| [vec![9.0; area], vec![-9.0; 99 - area]].concat());
            diff(&card, &own, &reference).fails_alone(Task::Segment)
        };
        assert_eq!([fails(49, 50), fails(40, 50), fails(0, 2)], [false, true, true]);
    }

    #[test]
    fn certain_pixels_are_not_near_a_high_threshold() {
        let card = card("segment", "output = 'logit'\nthreshold = 0.99");
        assert_eq!(diff(&card, &[0.0; 3], &[9.0, 6.0, 0.0]).unexplained, 2.0);
    }

    #[test]
    fn many_pixels_at_the_threshold_fail_together() {
        let pooled = |differing| DiffCounts { total: 1e6, differing, unexplained: 0.0 }.fails_pooled(Task::Segment);
        assert_eq!([1000.0, 1200.0].map(pooled), [false, true]);
    }

    #[test]
    fn boxes_may_swap_under_nms_or_fall_below_the_threshold_but_not_vanish() {
        let found = |x: f64, score: f64| Detection::new("a", Some(score), Rect::between([x, 0.0, x + 20.0, 20.0]));
        let reference = [found(0.0, 0.9), found(100.0, 0.6), found(200.0, 0.31)];
        let counts = |own: &[Detection]| {
            let diff = of_boxes(own, &reference, 0.3, 0.02);
            [diff.total, diff.differing, diff.unexplained]
        };
        assert_eq!(counts(&[found(0.4, 0.89), found(100.0, 0.6), found(200.0, 0.31)]), [3.0, 0.0, 0.0]);
        assert_eq!(counts(&[found(3.0, 0.9), found(100.0, 0.6)]), [4.0, 3.0, 0.0]);
        assert_eq!(counts(&[found(0.0, 0.9), found(200.0, 0.31)]), [3.0, 1.0, 1.0]);
        assert_eq!(counts(&[found(0.0, 0.7), found(100.0, 0.6), found(200.0, 0.31)]), [4.0, 2.0, 1.0]);
        assert_eq!(counts(&[found(0.0, 0.9), found(150.0, 0.6), found(200.0, 0.31)]), [4.0, 2.0, 0.0]);
        assert_eq!(counts(&[]), [3.0, 3.0, 2.0]);
    }

    #[test]
    fn classes_are_compared_by_their_probabilities() {
        let card = card("classify", "output = 'logit'\nclasses = ['a', 'b']");
        let fails = |first: f32| {
            let [own, reference] = [first, 0.505].map(|first| Prediction::Classes(vec![first, 1.0 - first]));
            DiffCounts::of(&card, &own, &reference, FP16_MARGIN).unwrap().fails_alone(Task::Classify)
        };
        assert_eq!([0.495, 0.55].map(fails), [false, true]);
    }
}
