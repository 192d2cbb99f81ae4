//! A segmenter's probabilities for a whole frame, and the masks that thresholds make of them.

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
        let object_classes = (0..card.object_classes())
            .map(|object_class| self.above(object_class, card.threshold_of(object_class)))
            .try_collect()?;
        Ok(mask_of(card, self.size, object_classes))
    }

    /// The pixels of an object class that are above `threshold`, and that no exclusive class beats. Object classes
    /// count from 0, without the background.
    pub fn above(&self, object_class: usize, threshold: Threshold) -> Result<Runs> {
        let class = self.backgrounds + object_class;
        let runs = self.above_level(class, self.level(class, threshold))?;
        Ok(self.wins.as_ref().map(|wins| runs.combine(&wins[class], |a, b| a && b)).unwrap_or(runs))
    }

    /// The mask if each pixel had to pass its threshold, and beat the other exclusive classes, by `margin` in logits.
    /// A negative margin also admits the pixels that fall short by that much.
    pub(crate) fn mask_with_margin(&self, card: &Card, margin: f64) -> Result<Mask> {
        let odds = margin.exp();
        let object_class = |object_class: usize| {
            let class = self.backgrounds + object_class;
            let level = f64::from(self.level(class, card.threshold_of(object_class))).clamp(0.0, 1.0);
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
        Ok(mask_of(card, self.size, (0..card.object_classes()).map(object_class).try_collect()?))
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

    fn above_level(&self, class: usize, level: f32) -> Result<Runs> {
        runs_above([(0, &self.planes[class][..])].into_iter(), level, f32::MIN..=f32::MAX)
    }
}
