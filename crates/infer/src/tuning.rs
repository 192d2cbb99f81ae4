//! Finds each class's best threshold and minimum area, from one run of a segmenter on frames with ground-truth masks.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use super::Card;
use super::card::Threshold;
use super::postprocess::Probabilities;
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::{Mask, regions};
use framelake_analysis::stats::Sample;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use std::collections::BTreeMap;

/// The thresholds tried are the multiples of `1 / THRESHOLD_STEPS`.
const THRESHOLD_STEPS: u32 = 40;
/// The quantile of the true regions' areas that [`MinAreaRule::Percentile`] takes as the minimum area.
const MIN_AREA_QUANTILE: f64 = 0.15;

/// How each class's minimum area is chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum MinAreaRule {
    /// The best, together with the threshold
    Search,
    /// The 15th percentile of the true regions' areas
    Percentile,
    /// The card's own
    Keep,
}

/// Accumulates pixel counts over frames, from which the F-score of any threshold and minimum area follows.
pub struct Tuning {
    card: Card,
    classes: Vec<ClassCounts>,
}

/// The counts of one object class.
#[derive(Clone)]
struct ClassCounts {
    /// The candidate thresholds, with the card's own first.
    thresholds: Vec<Threshold>,
    /// For each threshold, a histogram of the predicted regions by area: their pixels, and how many of those are true.
    found: Vec<BTreeMap<u32, [u64; 2]>>,
    true_pixels: u64,
    true_areas: Vec<f64>,
}

/// The best settings for one class.
pub struct Tuned {
    pub threshold: Threshold,
    pub min_area: u32,
    /// The F-score with the card's settings.
    pub before: f64,
    /// The F-score with these settings.
    pub after: f64,
}

impl Tuning {
    pub fn new(card: &Card) -> Self {
        let class = |object_class: usize| {
            let levels =
                (1..THRESHOLD_STEPS).map(|level| Threshold::Fixed(f64::from(level) / f64::from(THRESHOLD_STEPS)));
            // The first of equal scores wins, so the thresholds nearest to 0.5 come first.
            let levels = levels
                .enumerate()
                .sorted_by_key(|(i, _)| (i + 1).abs_diff(THRESHOLD_STEPS as usize / 2))
                .map(|(_, level)| level);
            let thresholds = [card.threshold_of(object_class)].into_iter().chain(levels).collect_vec();
            ClassCounts {
                found: vec![BTreeMap::new(); thresholds.len()],
                thresholds,
                true_pixels: 0,
                true_areas: vec![],
            }
        };
        Self { card: card.clone(), classes: (0..card.object_classes()).map(class).collect() }
    }

    /// Adds one frame's predicted probabilities and its ground truth.
    pub fn add(&mut self, probabilities: &Probabilities, truth: &Mask) -> Result<()> {
        let object_classes = self.classes.len();
        let by_class = object_classes > 1 || (!self.card.classes.is_empty() && truth.is_classified() == Some(true));
        ensure!(
            !by_class
                || (truth.is_classified() != Some(false)
                    && truth.classes().all(|class| class <= object_classes as i32)),
            "the model has the classes 1 to {object_classes}, but the true mask has pixels of another or of none"
        );
        for (object_class, class) in self.classes.iter_mut().enumerate() {
            let own = if by_class { truth.of_class(object_class as i32 + 1) } else { truth.clone().with_class(None) };
            let pixels = own.foreground();
            class.true_pixels += u64::from(pixels.area());
            class.true_areas.extend(regions::measure(&own).iter().map(|region| region.area as f64));
            class.found.par_iter_mut().zip(&class.thresholds).try_for_each(|(found, &threshold)| {
                let above = probabilities.above(object_class, threshold)?;
                for region in regions::connected(&above, truth.width) {
                    let area = region.area();
                    let [predicted, correct] = found.entry(area).or_default();
                    *predicted += u64::from(area);
                    *correct += u64::from(pixels.shared_area(&region));
                }
                anyhow::Ok(())
            })?;
        }
        Ok(())
    }

    /// For each class, the settings that give the best F-beta over all pixels together.
    pub fn best(&self, beta: f64, areas: MinAreaRule) -> Result<Vec<Tuned>> {
        let tune = |(object_class, class): (usize, &ClassCounts)| {
            let smallest = Sample::unweighted(class.true_areas.iter().copied()).quantile(MIN_AREA_QUANTILE);
            let smallest =
                smallest.with_context(|| format!("the true masks have no pixel of class {}", object_class + 1))?;
            let own = self.card.min_area_of(object_class);
            let areas = match areas {
                // The candidate areas are 41% apart, which keeps the search from fitting single regions.
                MinAreaRule::Search => {
                    [own, 0].into_iter().chain((2..56).map(|i| 2f64.powf(f64::from(i) / 2.0).round() as u32)).collect()
                }
                MinAreaRule::Percentile => vec![smallest as u32],
                MinAreaRule::Keep => vec![own],
            };
            let score = |level: usize, area: u32| {
                let [found, shared] =
                    class.found[level].range(area..).fold([0, 0], |sum, (_, own)| [sum[0] + own[0], sum[1] + own[1]]);
                (1.0 + beta * beta) * shared as f64 / (beta * beta * class.true_pixels as f64 + found as f64)
            };
            let all =
                iproduct!(areas, 0..class.thresholds.len()).map(|(area, level)| (score(level, area), level, area));
            let (after, level, min_area) =
                all.reduce(|best, next| if next.0 > best.0 { next } else { best }).context("nothing was tried")?;
            Ok(Tuned { threshold: class.thresholds[level], min_area, before: score(0, own), after })
        };
        self.classes.iter().enumerate().map(tune).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_and_the_area_that_reproduce_the_truth_are_found() {
        let card = Card::for_test("segment", "probability", "").unwrap();
        // The object is the first three pixels, of which two are faint. The fifth pixel is a confident speck.
        let probabilities = Probabilities::new(&card, [1, 6], vec![vec![0.9, 0.31, 0.31, 0.0, 0.9, 0.0]]);
        let mut tuning = Tuning::new(&card);
        tuning.add(&probabilities, &Mask::plain(6, 1, std::iter::once(0..3).collect())).unwrap();
        let best = |areas| {
            let Tuned { threshold, min_area, before, after } = tuning.best(1.0, areas).unwrap().remove(0);
            (threshold, min_area, before, after)
        };
        assert_eq!(best(MinAreaRule::Search), (Threshold::Fixed(0.3), 2, 0.4, 1.0));
        assert_eq!(best(MinAreaRule::Percentile), (Threshold::Fixed(0.3), 3, 0.4, 1.0));
        assert_eq!(best(MinAreaRule::Keep), (Threshold::Fixed(0.3), 0, 0.4, 6.0 / 7.0));
    }
}
