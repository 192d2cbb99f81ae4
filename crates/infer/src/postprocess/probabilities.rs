//! A segmenter's probabilities for a whole frame, and the masks that thresholds make of them.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. Exclusive classes compete for
//! each pixel, and an object class is any class but the background.

use super::masks::mask_of;
use super::scores::Planes;
use crate::{Card, Threshold};
use anyhow::Result;
use framelake_analysis::mask::threshold::runs_above;
use framelake_analysis::mask::{Mask, Runs};
use itertools::Itertools;

/// The cap on a percentile's threshold. Higher probabilities round to nearly the same float, so all of them are kept.
const MAX_PERCENTILE_THRESHOLD: f32 = 0.999_999;

/// The probability of each class in each pixel of a frame.
pub struct Probabilities {
    /// The height and the width.
    pub size: [usize; 2],
    /// A plane for each of the graph's classes, in row-major order.
    planes: Planes,
    /// 1 if the first plane is the background, and otherwise 0.
    backgrounds: usize,
    /// Among exclusive classes, the pixels in which each is the likeliest.
    wins: Option<Vec<Runs>>,
}

impl Probabilities {
    pub fn new(card: &Card, size: [usize; 2], planes: Planes) -> Self {
        let wins = card.exclusive.then(|| {
            let mut wins = vec![Runs::default(); planes.len()];
            for at in 0..planes[0].len() {
                let best = (1..planes.len())
                    .fold(0, |best, class| if planes[class][at] > planes[best][at] { class } else { best });
                wins[best].push(at as u32..at as u32 + 1);
            }
            wins
        });
        Self { size, planes, backgrounds: card.backgrounds(), wins }
    }

    /// All probabilities, class by class.
    pub(crate) fn values(&self) -> impl Iterator<Item = &f32> {
        self.planes.iter().flatten()
    }

    /// The mask under the card's thresholds and minimum areas.
    pub fn mask(&self, card: &Card) -> Result<Mask> {
        let above = |(channel, threshold)| self.above(channel - self.backgrounds, threshold);
        Ok(mask_of(card, self.size, card.thresholded_channels().into_iter().map(above).try_collect()?))
    }

    /// The pixels of an object class that are above `threshold`, and that no exclusive class beats. Object classes
    /// count from 0, without the background.
    pub fn above(&self, object_class: usize, threshold: Threshold) -> Result<Runs> {
        let class = self.backgrounds + object_class;
        let runs = self.above_level(class, self.level(class, threshold))?;
        Ok(self.wins.as_ref().map(|wins| runs.combine(&wins[class], |a, b| a && b)).unwrap_or(runs))
    }

    /// The mask if each pixel had to pass its threshold, and beat the other exclusive classes, by `margin` in logits.
    /// A negative margin also admits the pixels that fall short by that much. Checks of a GPU's results use the two
    /// masks to excuse the pixels that rounding alone could flip.
    pub(crate) fn mask_with_margin(&self, card: &Card, margin: f64) -> Result<Mask> {
        let odds = margin.exp();
        let object_class = |(class, threshold): (usize, Threshold)| {
            let level = f64::from(self.level(class, threshold)).clamp(0.0, 1.0);
            let level = (level * odds / (level * odds + 1.0 - level)) as f32;
            // Near 0 and 1, a float may be too coarse for the margin.
            let runs = self.above_level(class, if margin > 0.0 { level.next_up() } else { level.next_down() })?;
            if !card.exclusive {
                return anyhow::Ok(runs);
            }
            let beats = |at: usize, other: usize| self.planes[class][at] > odds as f32 * self.planes[other][at];
            let wins = |&at: &u32| (0..self.planes.len()).all(|other| other == class || beats(at as usize, other));
            Ok(runs.iter().flatten().filter(wins).map(|at| at..at + 1).collect())
        };
        Ok(mask_of(card, self.size, card.thresholded_channels().into_iter().map(object_class).try_collect()?))
    }

    /// The probability that `threshold` stands for in one plane.
    fn level(&self, class: usize, threshold: Threshold) -> f32 {
        match threshold {
            Threshold::Fixed(level) => level as f32,
            // NumPy's percentile lies from this value to below the next, so the same pixels are above both.
            Threshold::Percentile { percentile } => {
                let mut plane = self.planes[class].clone();
                let rank = (plane.len() - 1) as f64 * (percentile / 100.0);
                plane.select_nth_unstable_by(rank as usize, f32::total_cmp).1.min(MAX_PERCENTILE_THRESHOLD)
            }
        }
    }

    /// The pixels of one plane whose probability is above `level`.
    fn above_level(&self, class: usize, level: f32) -> Result<Runs> {
        runs_above([(0, &self.planes[class][..])].into_iter(), level, f32::MIN..=f32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    /// The class and the pixels of each part of the mask of a frame of one row.
    fn parts(keys: &str, planes: &[&[f32]]) -> Vec<(Option<i32>, Vec<u32>)> {
        let card = Card::for_test("segment", "probability", keys).unwrap();
        let size = [1, planes[0].len()];
        let mask = Probabilities::new(&card, size, planes.iter().map(|plane| plane.to_vec()).collect()).mask(&card);
        mask.unwrap().parts.iter().map(|part| (part.class, part.runs.iter().flatten().collect())).collect()
    }

    #[test]
    fn a_pixel_at_the_threshold_is_background_and_a_region_of_the_minimum_area_stays() {
        let plane = [0.6, 0.5, 0.5f32.next_up(), 0.9, 0.1];
        assert_eq!(parts("", &[&plane]), [(None, vec![0, 2, 3])]);
        assert_eq!(parts("min_area = 2", &[&plane]), [(None, vec![2, 3])]);
    }

    #[test]
    fn independent_classes_have_their_own_thresholds_and_may_overlap() {
        let found = parts("classes = ['a', 'b']\nthreshold = [0.2, 0.7]", &[&[0.3, 0.3, 0.1], &[0.6, 0.8, 0.8]]);
        assert_eq!(found, [(Some(1), vec![0, 1]), (Some(2), vec![1, 2])]);
    }

    #[test]
    fn the_first_of_the_likeliest_exclusive_classes_wins_if_it_passes_the_threshold() {
        let keys = "classes = ['background', 'a', 'b']\nexclusive = true";
        let planes: [&[f32]; 3] = [&[0.4, 0.2, 0.1, 0.1], &[0.4, 0.4, 0.8, 0.2], &[0.2, 0.4, 0.1, 0.7]];
        assert_eq!(parts(keys, &planes), [(Some(1), vec![1, 2]), (Some(2), vec![3])]);
        assert_eq!(parts(&format!("{keys}\nthreshold = 0.5"), &planes), [(Some(1), vec![2]), (Some(2), vec![3])]);
    }

    #[test]
    fn an_instance_stays_whole_if_its_core_passes_the_minimum_score_anywhere() {
        let planes: [&[f32]; 2] = [&[0.9, 0.9, 0.9, 0.9, 0.9, 0.1, 0.9], &[0.6, 0.95, 0.1, 0.1, 0.8, 0.1, 0.1]];
        assert_eq!(parts("instances = true", &planes).len(), 3);
        assert_eq!(parts("instances = true\nmin_score = 0.9", &planes), [(None, vec![0, 1, 2])]);
    }

    #[test]
    fn a_percentile_keeps_all_saturated_pixels() {
        assert_eq!(parts("threshold = { percentile = 90 }", &[&[1.0, 1.0, 0.2, 1.0]]), [(None, vec![0, 1, 3])]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_percentile_selects_the_pixels_that_numpys_interpolated_one_does(
            levels in prop::collection::vec(0..30u8, 2..60),
            percentile in 2..100u8,
        ) {
            let plane = levels.iter().map(|&level| f32::from(level) / 32.0).collect_vec();
            let sorted = plane.iter().map(|&value| f64::from(value)).sorted_by(f64::total_cmp).collect_vec();
            let rank = (plane.len() - 1) as f64 * (f64::from(percentile) / 100.0);
            // A rank that rounding has left just below an integer has no sure answer.
            prop_assume!(rank.fract() < 0.999);
            let below = sorted[rank as usize];
            let level = below + rank.fract() * (sorted[rank as usize + 1] - below);
            let expected = plane.iter().positions(|&value| f64::from(value) > level).map(|at| at as u32).collect_vec();
            let found = parts(&format!("threshold = {{ percentile = {percentile} }}"), &[&plane]);
            prop_assert_eq!(found.into_iter().flat_map(|(_, pixels)| pixels).collect_vec(), expected);
        }
    }
}
