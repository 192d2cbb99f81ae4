//! From a graph's outputs to masks, boxes or classes.

mod activation;
pub mod blend;
pub mod detections;
pub mod heads;
mod instances;
mod masks;
mod probabilities;
pub mod scores;

pub use masks::mask_of;
pub use probabilities::Probabilities;

use crate::Card;
use anyhow::Result;
use framelake_analysis::boxes::Detection;
use framelake_analysis::image::Shape;
use framelake_analysis::mask::Mask;
use framelake_analysis::profile::{Stage, timed};
use scores::Planes;

/// What a model gives for one input.
pub enum Prediction {
    Mask(Mask),
    /// Boxes in the frame's own pixels, with the highest score first.
    Boxes(Vec<Detection>),
    /// The probability of each of the card's classes.
    Classes(Vec<f32>),
    /// A segmenter's probabilities, before any threshold.
    Probabilities(Probabilities),
}

/// Which prediction a segmenter is to give. Other models have only one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PredictionKind {
    Mask,
    Probabilities,
}

impl Prediction {
    /// A segmenter's prediction, from its probabilities for a frame of this size.
    pub(crate) fn from_planes(card: &Card, size: [usize; 2], planes: Planes, wanted: PredictionKind) -> Result<Self> {
        timed(Stage::Masks, || {
            let probabilities = Probabilities::new(card, size, planes);
            Ok(match wanted {
                PredictionKind::Mask => Self::Mask(probabilities.mask(card)?),
                PredictionKind::Probabilities => Self::Probabilities(probabilities),
            })
        })
    }

    pub fn into_mask(self) -> Option<Mask> {
        if let Self::Mask(mask) = self { Some(mask) } else { None }
    }

    /// A segmenter's mask, or a detector's instances in a frame of this shape.
    pub fn into_instances(self, card: &Card, shape: Shape) -> Result<Option<Mask>> {
        match self {
            Self::Boxes(found) => instances::instance_mask(card, &found, shape.width, shape.height).map(Some),
            other => Ok(other.into_mask()),
        }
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
