//! Model cards: TOML files with what an ONNX graph cannot say about itself, such as its scaling and its thresholds.
//! `docs/cards.md` explains each key.
//!
//! An *object class* is any of the card's classes but the background. Object classes are indexed from 0.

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

/// A parsed model card. The serialised form is stored and hashed, so a key added later must stay out of it when unset.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Card {
    pub task: Task,
    /// The graph's path, which is no part of the stored model.
    #[serde(skip_serializing)]
    pub onnx: Option<PathBuf>,
    pub output: Output,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_name: Option<String>,
    /// [`Self::parse`] fills in the default, so that the stored card states it.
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
    /// If this key is unset, a GPU uses fp16 where that agrees with float32.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fp16: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub int8: Option<Ranges>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_empty: Option<Skip>,
    /// The class names, in the order of the graph's outputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nms_iou: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_boxes: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize: Option<Resize>,
    /// Whether a segmenter's classes compete for each pixel, through a softmax.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub exclusive: bool,
    /// The graphs of an ensemble. A card with one graph has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    /// `flips` and `rotations` turn on test-time augmentation.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub flips: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rotations: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<Tiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
    /// Whether a graph with two channels gets the frame and its video's background.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub background: bool,
    /// Whether a segmenter's second output channel marks objects' cores, by which touching objects are split.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub instances: bool,
    /// An instance is dropped unless its core's probability rises above this somewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_score: Option<f64>,
}

pub(crate) fn is_background(class: &str) -> bool {
    class.trim_matches('_').eq_ignore_ascii_case("background")
}

impl Card {
    /// Parses and checks a card's TOML text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut card: Self = toml::from_str(text)?;
        if card.task == Task::Segment && card.output.default_instance_score().is_some() {
            card.task = Task::Detect;
        }
        card.exclusive |= card.output == Output::Class && !card.classes.is_empty();
        card.check()?;
        let default = Each::One(card.threshold_of(0));
        card.threshold.get_or_insert(default);
        Ok(card)
    }

    /// A card for each graph, with the member's overrides applied, and the member's weight in the mean.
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

    /// Whether masks come from thresholding the graph's raw scores, with no probabilities computed. That takes one
    /// graph, one class, a fixed threshold and no other step.
    pub fn is_direct(&self) -> bool {
        let has_steps =
            self.flips || self.rotations || self.resize.is_some() || self.tiles.is_some() || self.stack.is_some();
        let is_single = self.members.is_empty() && self.classes.is_empty() && !self.instances;
        let has_scores = self.task == Task::Segment && self.output != Output::Class;
        has_scores && is_single && !has_steps && matches!(self.threshold_of(0), Threshold::Fixed(_))
    }

    /// Whether the SQL function for `task` can call this model. A detector with masks also segments.
    pub fn serves(&self, task: Task) -> bool {
        self.task == task
            || (task == Task::Segment && self.stack.is_none() && self.output.default_instance_score().is_some())
    }

    /// The number of background classes: 1 if the first of `classes` is called so, and otherwise 0.
    pub fn backgrounds(&self) -> usize {
        self.classes.iter().take(1).filter(|first| is_background(first)).count()
    }

    /// The number of channels in a segmenter's output.
    pub fn output_channels(&self) -> usize {
        self.classes.len().max(1) + usize::from(self.instances)
    }

    pub fn antialiases(&self) -> bool {
        self.resize.is_some_and(|resize| resize.antialias)
    }

    /// The input value in the bars of a letterbox.
    pub fn fill(&self) -> f32 {
        self.resize.and_then(|resize| resize.fill).unwrap_or((DEFAULT_FILL * self.scale.to.unwrap_or(1.0)) as f32)
    }

    /// The number of object classes in a segmenter's masks, which is 1 if the card names none. With `instances`, the
    /// cores count as a second one, since they too have a threshold and a least area.
    pub fn object_classes(&self) -> usize {
        self.output_channels() - self.backgrounds()
    }

    /// The output channel and the threshold of each set of pixels that a mask is made from: one for each object class,
    /// and with `min_score` the cores once more.
    pub fn thresholded_channels(&self) -> Vec<(usize, Threshold)> {
        let classes = (0..self.object_classes()).map(|class| (self.backgrounds() + class, self.threshold_of(class)));
        classes.chain(self.min_score.map(|score| (1, Threshold::Fixed(score)))).collect()
    }

    /// An object class's threshold. By default, a detector keeps every box that counts towards its average precision,
    /// and exclusive classes need only be the likeliest.
    pub fn threshold_of(&self, object_class: usize) -> Threshold {
        let default = match self.task {
            Task::Detect => MIN_SCORE,
            _ if self.exclusive => 0.0,
            _ => 0.5,
        };
        self.threshold.as_ref().map_or(Threshold::Fixed(default), |each| *each.get(object_class))
    }

    /// The fewest pixels that a region of an object class must have to be kept.
    pub fn min_area_of(&self, object_class: usize) -> u32 {
        self.min_area.as_ref().map_or(0, |each| *each.get(object_class))
    }

    /// The one fixed threshold of a detector, or of a card for which [`Self::is_direct`] holds. A percentile gives NaN.
    pub fn threshold(&self) -> f64 {
        let Threshold::Fixed(threshold) = self.threshold_of(0) else { return f64::NAN };
        threshold
    }

    /// Whether the card has a shortcut: `fp16 = true`, `[int8]` or `skip_empty`, which trade exactness for speed.
    pub fn has_shortcuts(&self) -> bool {
        self.fp16 == Some(true) || self.has_direct_shortcuts()
    }

    /// Whether the card has a shortcut that is allowed only if [`Self::is_direct`].
    pub fn has_direct_shortcuts(&self) -> bool {
        self.int8.is_some() || self.skip_empty.is_some()
    }

    /// A copy without shortcuts, which runs in float32 on any device.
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

    /// The range of raw scores that the card's `output` allows.
    pub fn valid_scores(&self) -> RangeInclusive<f32> {
        match self.output {
            Output::Logit => f32::NEG_INFINITY..=f32::INFINITY,
            // An approximated sigmoid can overshoot a little.
            _ => -0.01..=1.01,
        }
    }
}

#[cfg(test)]
impl Card {
    /// A card with this task, this output and min-max scaling, and any further top-level `keys`.
    pub(crate) fn for_test(task: &str, output: &str, keys: &str) -> Result<Self> {
        Self::parse(&format!("task = '{task}'\noutput = '{output}'\nscale = {{ method = 'minmax' }}\n{keys}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segmenter(keys: &str) -> Card {
        Card::for_test("segment", "logit", keys).unwrap()
    }

    #[test]
    fn the_stored_form_has_no_path_and_no_unset_key() {
        let stored = r#"{"task":"segment","output":"logit","threshold":0.5,"pad":"edge","scale":{"method":"minmax"}}"#;
        assert_eq!(serde_json::to_string(&segmenter("onnx = 'a.onnx'")).unwrap(), stored);
    }

    #[test]
    fn the_stored_form_keeps_its_names_and_their_order() {
        let card = segmenter(
            "stack = { before = 1, after = 2 }
            tiles = { size = [8, 8], stride = [4, 4] }
            rotations = true
            flips = true
            members = [{ onnx = 'a.onnx' }]
            exclusive = true
            resize = { method = 'stretch' }
            classes = ['background', 'a']
            fp16 = false
            min_area = [3]
            pad_multiple = 4
            pad = 'zero'
            bit_depth = 12
            threshold = { percentile = 93 }
            output_name = 'y'",
        );
        let stored = concat!(
            r#"{"task":"segment","output":"logit","output_name":"y","threshold":{"percentile":93.0},"bit_depth":12,"#,
            r#""pad":"zero","pad_multiple":4,"min_area":[3],"scale":{"method":"minmax"},"fp16":false,"#,
            r#""classes":["background","a"],"resize":{"method":"stretch","size":null,"antialias":false,"fill":null},"#,
            r#""exclusive":true,"members":[{"weight":1.0,"output":null,"output_name":null,"pad_multiple":null,"#,
            r#""scale":null,"resize":null,"tiles":null}],"flips":true,"rotations":true,"#,
            r#""tiles":{"size":[8,8],"stride":[4,4],"ignore":null,"blend":"mean"},"stack":{"before":1,"after":2}}"#,
        );
        assert_eq!(serde_json::to_string(&card).unwrap(), stored);
    }

    #[test]
    fn a_member_overrides_only_the_keys_that_it_has() {
        let card = segmenter(
            "pad_multiple = 8
            members = [{ onnx = 'a', weight = 3, output = 'probability' }, { onnx = 'b', pad_multiple = 32 }]",
        );
        let members = card.member_cards();
        let keys: Vec<_> = members.iter().map(|(card, weight)| (card.output, card.pad_multiple, *weight)).collect();
        assert_eq!(keys, [(Output::Probability, Some(8), 3.0), (Output::Logit, Some(32), 1.0)]);
    }

    #[test]
    fn per_class_values_do_not_count_the_background() {
        let card = segmenter("classes = ['__Background__', 'a', 'b']\nexclusive = true\nmin_area = [5, 7]");
        assert_eq!([card.backgrounds(), card.object_classes(), card.output_channels()], [1, 2, 3]);
        assert_eq!([card.min_area_of(0), card.min_area_of(1)], [5, 7]);
        assert_eq!(card.threshold_of(1), Threshold::Fixed(0.0));
    }

    #[test]
    fn a_threshold_is_a_probability_also_for_logits() {
        assert_eq!(segmenter("").score_threshold(), 0.0);
        assert_eq!(segmenter("threshold = 0.75").score_threshold(), 3f64.ln() as f32);
        assert_eq!(Card::for_test("segment", "probability", "threshold = 0.75").unwrap().score_threshold(), 0.75);
    }

    #[test]
    fn any_further_step_makes_a_card_indirect() {
        assert!(segmenter("min_area = 4\nskip_empty = { contrast = 9 }").is_direct());
        for keys in [
            "flips = true",
            "rotations = true",
            "classes = ['a']",
            "members = [{ onnx = 'a' }]",
            "threshold = { percentile = 90 }",
            "resize = { method = 'stretch' }",
            "stack = { before = 1, after = 1 }",
            "tiles = { size = [8, 8], stride = [4, 4] }",
        ] {
            assert!(!segmenter(keys).is_direct(), "{keys}");
        }
    }
}
