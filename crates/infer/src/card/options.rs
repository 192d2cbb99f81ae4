//! The values of a card's keys `task`, `output` and `pad`.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use serde::{Deserialize, Serialize};

/// What a model gives for a frame: a mask, boxes, or the probability of each class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Segment,
    Detect,
    Classify,
}

/// How a graph's output is read: as logits, probabilities or classes, or as the head of a family of detectors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Output {
    Logit,
    Probability,
    /// Each pixel's class, as from a graph that ends in argmax.
    Class,
    Torchvision,
    MaskRcnn,
    Detr,
    DetrSigmoid,
    Yolov5,
    Yolov8,
    Yolov8Seg,
    Yolov10,
}

/// How a frame is padded on the right and at the bottom. The default repeats the last pixel, because a black margin on
/// a backlit frame looks like a fragment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pad {
    #[default]
    Edge,
    Reflect,
    Zero,
}

impl Task {
    /// What messages call a model with this task.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Segment => "segmenter",
            Self::Detect => "detector",
            Self::Classify => "classifier",
        }
    }
}

impl Output {
    /// The IoU for non-maximum suppression, for the detectors whose graphs leave it to their caller.
    pub fn default_nms_iou(self) -> Option<f64> {
        match self {
            Self::Yolov5 => Some(0.45),
            Self::Yolov8 | Self::Yolov8Seg => Some(0.7),
            _ => None,
        }
    }

    /// For a detector that gives masks, the score above which its own framework shows an instance.
    pub fn default_instance_score(self) -> Option<f64> {
        match self {
            Self::Yolov8Seg => Some(0.25),
            Self::MaskRcnn => Some(0.5),
            _ => None,
        }
    }

    /// Whether the graph is torchvision's, whose outputs are of one frame and have no axis for the batch.
    pub fn is_torchvision(self) -> bool {
        matches!(self, Self::Torchvision | Self::MaskRcnn)
    }

    /// Whether boxes are clipped to the frame. DETR's are not, since its published scores are of unclipped boxes.
    pub fn clips(self) -> bool {
        !matches!(self, Self::Detr | Self::DetrSigmoid)
    }
}
