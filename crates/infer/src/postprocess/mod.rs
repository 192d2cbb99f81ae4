//! From a graph's outputs to masks, boxes or classes.

pub mod blend;
pub mod detections;
pub mod heads;
mod probabilities;
pub mod scores;

pub use probabilities::Probabilities;

use crate::Card;
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::{Mask, Part, Runs, regions};

/// What a model gives for one input.
pub enum Prediction {
    Mask(Mask),
    /// In the frame's own pixels, with the highest score first.
    Boxes(Vec<Detection>),
    /// The probability of each of the card's classes.
    Classes(Vec<f32>),
    Probabilities(Probabilities),
}

/// Which prediction a segmenter is to give. Other models have only one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Mask,
    Probabilities,
}

impl Prediction {
    pub fn into_mask(self) -> Option<Mask> {
        if let Self::Mask(mask) = self { Some(mask) } else { None }
    }

    pub fn into_boxes(self) -> Option<Vec<Detection>> {
        if let Self::Boxes(boxes) = self { Some(boxes) } else { None }
    }

    pub fn into_classes(self) -> Option<Vec<f32>> {
        if let Self::Classes(classes) = self { Some(classes) } else { None }
    }

    pub fn into_probabilities(self) -> Option<Probabilities> {
        if let Self::Probabilities(probabilities) = self { Some(probabilities) } else { None }
    }
}

/// The mask that has these pixels for each kind of object, less the regions below the card's `min_area`.
///
/// If the card names classes, they are numbered from 1 in its order, without the background.
pub fn mask_of(card: &Card, size: [usize; 2], kinds: Vec<Runs>) -> Mask {
    let [height, width] = size.map(|side| side as u32);
    let part = |(kind, runs): (usize, Runs)| Part {
        class: (!card.classes.is_empty()).then_some(kind as i32 + 1),
        instance: None,
        runs: regions::without_small(runs, width, card.min_area_of(kind)),
    };
    Mask::of_parts(width, height, kinds.into_iter().enumerate().map(part))
}
