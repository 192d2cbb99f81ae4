//! What an ONNX graph cannot say about itself. `docs/cards.md` explains each key.

mod checks;
mod options;
mod resize;
mod steps;

pub use options::{Output, Pad, Task};
pub use resize::{Placement, Resize};
pub use steps::{Each, Member, Skip, Stack, Threshold, TileSpan, Tiles};

use super::graph::Ranges;
use anyhow::Result;
use framelake_analysis::boxes::scores::MIN_SCORE;
use framelake_analysis::image::scale::Scale;
use serde::{Deserialize, Serialize};
use std::num::NonZeroUsize;
use std::ops::{Not, RangeInclusive};
use std::path::PathBuf;

/// The grey with which YOLO fills the bars of a letterbox, as a share of white.
const DEFAULT_FILL: f64 = 114.0 / 255.0;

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
    pub(super) threshold: Option<Each<Threshold>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit_depth: Option<u8>,
    #[serde(default)]
    pub pad: Pad,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pad_multiple: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_area: Option<Each<u32>>,
    pub scale: Scale,
    /// Unset, a GPU uses fp16 where that agrees with float32.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fp16: Option<bool>,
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
    #[serde(default, skip_serializing_if = "Not::not")]
    pub exclusive: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub flips: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rotations: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<Tiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
}

fn is_background(class: &str) -> bool {
    class.trim_matches('_').eq_ignore_ascii_case("background")
}

impl Card {
    pub fn parse(text: &str) -> Result<Self> {
        let mut card: Self = toml::from_str(text)?;
        card.check()?;
        let default = Each::One(card.threshold_of(0));
        card.threshold.get_or_insert(default);
        Ok(card)
    }

    /// The card of each graph by itself, with its weight.
    pub fn member_cards(&self) -> Vec<(Self, f64)> {
        let of = |member: &Member| {
            let Member { onnx, weight, output, output_name, pad_multiple, scale, resize, tiles } = member.clone();
            let card = Self {
                onnx,
                output: output.unwrap_or(self.output),
                output_name: output_name.or(self.output_name.clone()),
                pad_multiple: pad_multiple.or(self.pad_multiple),
                scale: scale.unwrap_or(self.scale.clone()),
                resize: resize.or(self.resize),
                tiles: tiles.or(self.tiles),
                members: vec![],
                ..self.clone()
            };
            (card, weight)
        };
        if self.members.is_empty() { vec![(self.clone(), 1.0)] } else { self.members.iter().map(of).collect() }
    }

    /// Whether its masks follow from one score for each pixel, with no probabilities worked out.
    pub fn is_direct(&self) -> bool {
        let has_steps =
            self.flips || self.rotations || self.resize.is_some() || self.tiles.is_some() || self.stack.is_some();
        let is_single = self.members.is_empty() && self.classes.is_empty();
        self.task == Task::Segment && is_single && !has_steps && matches!(self.threshold_of(0), Threshold::Fixed(_))
    }

    /// How many of `classes`, none or the first, stand for no object.
    pub fn backgrounds(&self) -> usize {
        self.classes.iter().take(1).filter(|first| is_background(first)).count()
    }

    /// The channels of a segmenter's output.
    pub fn output_channels(&self) -> usize {
        self.classes.len().max(1)
    }

    pub fn antialiases(&self) -> bool {
        self.resize.is_some_and(|resize| resize.antialias)
    }

    /// The graph's input in the bars of a letterbox.
    pub fn fill(&self) -> f32 {
        self.resize.and_then(|resize| resize.fill).unwrap_or((DEFAULT_FILL * self.scale.to.unwrap_or(1.0)) as f32)
    }

    /// The kinds of object in a segmenter's masks.
    pub fn object_classes(&self) -> usize {
        (self.classes.len() - self.backgrounds()).max(1)
    }

    /// By default, a detector keeps all that counts towards its average precision, and exclusive classes take the likeliest.
    pub fn threshold_of(&self, object_class: usize) -> Threshold {
        let default = match self.task {
            Task::Detect => MIN_SCORE,
            _ if self.exclusive => 0.0,
            _ => 0.5,
        };
        self.threshold.as_ref().map_or(Threshold::Fixed(default), |each| *each.get(object_class))
    }

    pub fn min_area_of(&self, object_class: usize) -> u32 {
        self.min_area.as_ref().map_or(0, |each| *each.get(object_class))
    }

    /// Of a direct card or a detector, whose threshold is one fixed number.
    pub fn threshold(&self) -> f64 {
        let Threshold::Fixed(threshold) = self.threshold_of(0) else { return f64::NAN };
        threshold
    }

    /// Whether it has a setting that trades agreement for speed.
    pub fn has_shortcuts(&self) -> bool {
        self.fp16 == Some(true) || self.has_direct_shortcuts()
    }

    /// Whether it has such a setting that only a direct card may have.
    pub fn has_direct_shortcuts(&self) -> bool {
        self.int8.is_some() || self.skip_empty.is_some()
    }

    /// Without those settings, and in float32 on any device.
    pub fn plain(&self) -> Self {
        Self { fp16: Some(false), int8: None, skip_empty: None, ..self.clone() }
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
