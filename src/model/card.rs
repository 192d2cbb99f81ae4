//! What an ONNX graph cannot say about itself. `docs/models.md` explains each key.

use super::graph::Ranges;
use super::resize::Resize;
use super::skip::Skip;
use crate::boxes::scores::LEAST_SCORE;
use crate::image::scale::Scale;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The serialised form is stored and hashed, so a key added later must stay out of it when unset.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Card {
    pub task: Task,
    /// Where the graph was read from, which is no part of the model.
    #[serde(skip_serializing)]
    pub onnx: Option<PathBuf>,
    pub output: Output,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_name: Option<String>,
    /// Filled in as it is read.
    pub(super) threshold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit_depth: Option<u8>,
    #[serde(default)]
    pub pad: Pad,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pad_multiple: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_area: Option<u32>,
    pub scale: Scale,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fp16: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub int8: Option<Ranges>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_empty: Option<Skip>,
    /// By the graph's numbers for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nms_iou: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_boxes: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize: Option<Resize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Segment,
    Detect,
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

impl Card {
    pub fn parse(text: &str) -> Result<Self> {
        let mut card: Self = toml::from_str(text)?;
        card.threshold = Some(card.threshold());
        card.check_task()?;
        ensure!(
            0.0 < card.threshold() && card.threshold() < 1.0,
            "`threshold` is a probability, between 0 and 1, also for a logit output"
        );
        ensure!(card.bit_depth.is_none_or(|bits| (1..=16).contains(&bits)), "`bit_depth` must be from 1 to 16");
        ensure!(
            card.pad_multiple.is_none_or(|multiple| (1..=1024).contains(&multiple)),
            "`pad_multiple` must be from 1 to 1024"
        );
        ensure!(!card.fp16 || card.int8.is_none(), "a card has `fp16` or [int8], not both");
        let is_range = |pair: &[f32]| pair[0] <= pair[1] && (pair[1] - pair[0]).is_finite();
        for (layer, ranges) in card.int8.iter().flatten() {
            ensure!(ranges.chunks(2).all(is_range), "'{layer}' in [int8] must be two ranges, each from low to high");
        }
        ensure!(
            card.int8.as_ref().is_none_or(|ranges| !ranges.is_empty()),
            "[int8] is empty: `framelake model calibrate` prints it"
        );
        Ok(card)
    }

    /// Refuses the keys of the other task, which would have no effect.
    fn check_task(&self) -> Result<()> {
        let has_pixels = matches!(self.output, Output::Logit | Output::Probability);
        if self.task == Task::Segment {
            ensure!(has_pixels, "a segmenter's `output` is \"logit\" or \"probability\"");
            ensure!(
                self.classes.is_empty() && self.nms_iou.is_none() && self.max_boxes.is_none() && self.resize.is_none(),
                "`classes`, `nms_iou`, `max_boxes` and [resize] apply only to a detector"
            );
            return Ok(());
        }
        ensure!(!has_pixels, "a detector's `output` is torchvision, detr, detr-sigmoid, yolov5, yolov8 or yolov10");
        ensure!(
            *self == self.plain() && self.min_area.is_none() && self.output_name.is_none(),
            "`min_area`, `output_name`, `fp16`, [int8] and `skip_empty` apply only to a segmenter"
        );
        let first =
            self.classes.first().context("a detector needs `classes`, the names of the graph's classes in order")?;
        ensure!(
            self.output != Output::Torchvision || first.trim_matches('_').eq_ignore_ascii_case("background"),
            "torchvision numbers its classes from 1, so `classes` must begin with \"background\""
        );
        ensure!(self.nms_iou.is_none_or(|iou| (0.0..=1.0).contains(&iou)), "`nms_iou` must be from 0 to 1");
        self.resize.iter().try_for_each(Resize::check)
    }

    /// A detector keeps by default all the boxes that count towards its average precision.
    pub fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(if self.task == Task::Detect { LEAST_SCORE } else { 0.5 })
    }

    /// Without the settings that trade agreement for speed.
    pub fn plain(&self) -> Self {
        Self { fp16: false, int8: None, skip_empty: None, ..self.clone() }
    }

    /// The threshold in the graph's own units, so that no sigmoid need be computed.
    pub fn score_threshold(&self) -> f32 {
        match self.output {
            Output::Logit => (self.threshold() / (1.0 - self.threshold())).ln() as f32,
            _ => self.threshold() as f32,
        }
    }

    pub fn valid_scores(&self) -> RangeInclusive<f32> {
        match self.output {
            Output::Logit => f32::NEG_INFINITY..=f32::INFINITY,
            // An approximated sigmoid can overshoot a little.
            _ => -0.01..=1.01,
        }
    }
}
