//! The values of a card's keys `task`, `output` and `pad`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Segment,
    Detect,
    Classify,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Output {
    Logit,
    Probability,
    Torchvision,
    Detr,
    DetrSigmoid,
    Yolov5,
    Yolov8,
    Yolov10,
}

/// What fills the space added on the right and at the bottom. The default repeats the last
/// pixel, because a black margin on a backlit frame looks like a fragment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pad {
    #[default]
    Edge,
    Reflect,
    Zero,
}

impl Task {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Segment => "segmenter",
            Self::Detect => "detector",
            Self::Classify => "classifier",
        }
    }
}

impl Output {
    /// For graphs that leave the suppression of overlapping boxes to their caller.
    pub fn default_nms_iou(self) -> Option<f64> {
        match self {
            Self::Yolov5 => Some(0.45),
            Self::Yolov8 => Some(0.7),
            _ => None,
        }
    }

    /// DETR's boxes may overhang the frame, and its published scores are of those.
    pub fn clips(self) -> bool {
        !matches!(self, Self::Detr | Self::DetrSigmoid)
    }
}
