//! Validation of a model card: of its keys against each other, and of its scaling against a frame's bit depth.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. Counts are raw pixel values.

use super::{Card, Each, Output, Task, Threshold, is_background};
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape};
use itertools::Itertools;

impl Card {
    /// Refuses a card whose keys are out of range, contradict each other, or would have no effect.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.members.is_empty() || self.onnx.is_none(), "a card has `onnx` or `members`, not both");
        self.check_keys_of_task()?;
        self.check_shortcuts()?;
        ensure!(!self.instances || self.classes.is_empty(), "a card has `instances` or `classes`, not both");
        ensure!(
            self.min_score.is_none_or(|score| self.instances && 0.0 < score && score < 1.0),
            "`min_score` needs `instances`, and must lie between 0 and 1"
        );
        ensure!(!self.background || self.stack.is_none(), "a card has `background` or `stack`, not both");
        self.check_classes()?;
        ensure!(self.bit_depth.is_none_or(|bits| (1..=16).contains(&bits)), "`bit_depth` must be from 1 to 16");
        ensure!(self.nms_iou.is_none_or(|iou| (0.0..=1.0).contains(&iou)), "`nms_iou` must be from 0 to 1");
        self.stack.iter().try_for_each(|stack| stack.check())?;
        for (card, weight) in self.member_cards() {
            ensure!(weight > 0.0 && weight.is_finite(), "a member's `weight` must be above 0");
            ensure!(
                card.pad_multiple.is_none_or(|multiple| (1..=1024).contains(&multiple)),
                "`pad_multiple` must be from 1 to 1024"
            );
            match (self.task, card.output) {
                (Task::Detect, Output::Logit | Output::Probability | Output::Class) => anyhow::bail!(
                    "a detector's `output` is torchvision, mask-rcnn, detr, detr-sigmoid, yolov5, yolov8, yolov8-seg or yolov10"
                ),
                (Task::Detect, _) | (_, Output::Logit | Output::Probability) => {}
                (Task::Segment, Output::Class) => ensure!(!self.instances, "`instances` needs scores, and not classes"),
                _ => anyhow::bail!("`output` must be \"logit\" or \"probability\", or for a segmenter \"class\""),
            }
            card.resize.iter().try_for_each(|resize| resize.check())?;
            card.tiles.iter().try_for_each(|tiles| tiles.check())?;
        }
        Ok(())
    }

    /// Refuses a frame whose depth is not the card's `bit_depth`.
    pub fn check_bit_depth(&self, shape: Shape) -> Result<()> {
        let given = shape.bit_depth;
        let wanted = self.bit_depth.unwrap_or(given);
        ensure!(wanted == given, "the model's card asks for {wanted}-bit frames, but this one has {given} bits");
        Ok(())
    }

    /// The top of the card's fixed scaling range, if the card has no `bit_depth` to say which frames the range is for.
    fn range_of_unstated_depth(&self) -> Option<f64> {
        self.scale.high.filter(|_| self.bit_depth.is_none() && self.scale.is_fixed())
    }

    /// Refuses a frame with so few bits that its counts can reach only about half of the card's range, or less.
    pub fn check_range_is_filled(&self, Shape { bit_depth, .. }: Shape) -> Result<()> {
        let Some(high) = self.range_of_unstated_depth() else { return Ok(()) };
        ensure!(
            high < 1.9 * f64::from(1u32 << bit_depth),
            "the model's card scales counts up to {high}, but this frame has {bit_depth} bits. If that is meant, put `bit_depth = {bit_depth}` in the card"
        );
        Ok(())
    }

    /// Refuses a frame with more bits than the depth whose whole range the card scales.
    pub fn check_counts_fit(&self, shape: Shape, decode: impl FnOnce() -> Option<Image>) -> Result<()> {
        let high = self.range_of_unstated_depth().filter(|_| self.scale.low == Some(0.0)).unwrap_or(0.0);
        let given = shape.bit_depth;
        let Some(bits) = (8..given).find(|bits| (255.0 / 256.0..=1.0).contains(&(high / f64::from(1u32 << bits))))
        else {
            return Ok(());
        };
        // A 16-bit file often holds counts of fewer bits, so its counts decide. Up to 1% may be hot pixels.
        let fits = |image: Image| {
            let beyond = image.samples.iter().filter(|&&count| count.saturating_sub(shape.zero()) >> bits > 0).count();
            beyond * 100 <= image.samples.len()
        };
        ensure!(
            given == 16 && decode().is_none_or(fits),
            "the model's card scales counts of {bits} bits, but this frame's have more. If they are to be clipped, put `bit_depth = {given}` in the card"
        );
        Ok(())
    }

    /// Refuses a key that does not apply to the card's task.
    fn check_keys_of_task(&self) -> Result<()> {
        use Task::{Classify, Detect, Segment};
        let keys: [(&str, bool, &[Task]); 11] = [
            ("instances", self.instances, &[Segment]),
            ("min_area", self.min_area.is_some(), &[Segment]),
            ("exclusive", self.exclusive, &[Segment]),
            ("tiles", self.member_cards().iter().any(|(card, _)| card.tiles.is_some()), &[Segment]),
            ("threshold", self.threshold.is_some(), &[Segment, Detect]),
            ("output_name", self.output_name.is_some(), &[Segment, Classify]),
            ("members", !self.members.is_empty(), &[Segment, Classify]),
            ("flips", self.flips, &[Segment, Classify]),
            ("rotations", self.rotations, &[Segment, Classify]),
            ("nms_iou", self.nms_iou.is_some(), &[Detect]),
            ("max_boxes", self.max_boxes.is_some(), &[Detect]),
        ];
        for (key, is_set, tasks) in keys {
            ensure!(!is_set || tasks.contains(&self.task), "`{key}` does not apply to a {}", self.task.noun());
        }
        Ok(())
    }

    /// Checks `fp16`, `[int8]` and `skip_empty`.
    fn check_shortcuts(&self) -> Result<()> {
        ensure!(
            self.is_direct() || !self.has_direct_shortcuts(),
            "[int8] and `skip_empty` apply only to a segmenter of one class and one graph, with a fixed threshold and no other step"
        );
        ensure!(self.fp16 != Some(true) || self.int8.is_none(), "a card has `fp16` or [int8], not both");
        let is_range = |pair: &[f32]| pair[0] <= pair[1] && (pair[1] - pair[0]).is_finite();
        for (layer, ranges) in self.int8.iter().flatten() {
            ensure!(ranges.chunks(2).all(is_range), "'{layer}' in [int8] must be two ranges, each from low to high");
        }
        ensure!(
            self.int8.as_ref().is_none_or(|ranges| !ranges.is_empty()),
            "[int8] is empty: `framelake model calibrate` prints it"
        );
        Ok(())
    }

    /// Checks `classes`, and the keys that have a value for each class.
    fn check_classes(&self) -> Result<()> {
        let classes = &self.classes;
        let object_classes = self.object_classes();
        if self.task == Task::Detect {
            classes.first().context("a detector needs `classes`, the names of the graph's classes in order")?;
            ensure!(
                !self.output.is_torchvision() || self.backgrounds() == 1,
                "torchvision numbers its classes from 1, so `classes` must begin with \"background\""
            );
            ensure!(
                matches!(self.threshold, None | Some(Each::One(Threshold::Fixed(_)))),
                "a detector's `threshold` is one number"
            );
        } else {
            let competes = self.exclusive || self.task == Task::Classify;
            ensure!(classes.len() >= 2 || !competes, "`classes` must name the graph's classes in order, at least two");
            ensure!(classes.iter().all_unique(), "`classes` has a name twice");
            ensure!(
                self.task == Task::Classify || !classes.iter().skip(1).any(|name| is_background(name)),
                "the background must be the first of `classes`"
            );
            ensure!(
                competes || self.backgrounds() == 0,
                "a graph with a channel for the background needs `exclusive = true`"
            );
        }
        let thresholds = self.threshold.as_ref();
        let areas = self.min_area.as_ref();
        for (key, fits) in [
            ("threshold", thresholds.is_none_or(|each| each.fits(object_classes))),
            ("min_area", areas.is_none_or(|each| each.fits(object_classes))),
        ] {
            ensure!(
                fits,
                "`{key}` must be one value, or a list with one for each of the {object_classes} class(es) besides the background"
            );
        }
        for threshold in thresholds.iter().flat_map(|each| each.all()) {
            match *threshold {
                Threshold::Fixed(level) => ensure!(
                    (0.0 < level || (level == 0.0 && self.exclusive)) && level < 1.0,
                    "`threshold` is a probability, between 0 and 1, also for a logit output"
                ),
                Threshold::Percentile { percentile } => {
                    ensure!(
                        1.0 < percentile && percentile < 100.0,
                        "a threshold's `percentile` is above 1 and below 100, such as 93"
                    )
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_refused(task: &str, output: &str, keys: &str, reason: &str) {
        let error = Card::for_test(task, output, keys).unwrap_err().to_string();
        assert!(error.contains(reason), "{keys}: {error}");
    }

    #[test]
    fn a_faulty_segmenter_is_refused_with_its_reason() {
        for (keys, reason) in [
            ("treshold = 0.5", "unknown field `treshold`"),
            ("onnx = 'a'\nmembers = [{ onnx = 'b' }]", "`onnx` or `members`, not both"),
            ("members = [{ weight = 0 }]", "`weight` must be above 0"),
            ("members = [{ pad_multiple = 0 }]", "`pad_multiple` must be from 1 to 1024"),
            ("bit_depth = 17", "`bit_depth` must be from 1 to 16"),
            ("nms_iou = 0.5", "`nms_iou` does not apply to a segmenter"),
            ("threshold = 0.0", "`threshold` is a probability"),
            ("threshold = 1.0", "`threshold` is a probability"),
            ("threshold = { percentile = 0.93 }", "above 1 and below 100"),
            ("classes = ['a', 'b']\nmin_area = [1]", "each of the 2 class(es)"),
            ("classes = ['a', 'a']", "has a name twice"),
            ("classes = ['a', 'background']", "must be the first"),
            ("classes = ['background', 'a']", "needs `exclusive = true`"),
            ("exclusive = true", "at least two"),
            ("flips = true\nskip_empty = { contrast = 9 }", "no other step"),
            ("int8 = {}", "[int8] is empty"),
            ("int8 = { a = [1, 0, 0, 1] }", "each from low to high"),
            ("fp16 = true\nint8 = { a = [0, 1, 0, 1] }", "`fp16` or [int8], not both"),
            ("resize = { method = 'stretch', size = [0, 8] }", "`size` must be from 1 to 8192"),
            ("resize = { method = 'shortest', size = [9, 8] }", "[SHORTER, LONGEST]"),
            ("tiles = { size = [8, 8], stride = [9, 8] }", "a tile's `stride`"),
            ("tiles = { size = [8, 8], stride = [4, 4], ignore = 3 }", "leaves gaps"),
            ("stack = { slices = [3, 2] }", "from 1 to 256 frames"),
            ("stack = { before = 128, after = 128 }", "from 1 to 256 frames"),
        ] {
            assert_refused("segment", "logit", keys, reason);
        }
    }

    #[test]
    fn the_output_and_the_keys_must_suit_the_task() {
        assert_refused("segment", "yolov8", "", "`output` must be");
        assert_refused("detect", "logit", "classes = ['a']", "a detector's `output`");
        assert_refused("detect", "yolov8", "", "a detector needs `classes`");
        assert_refused("detect", "torchvision", "classes = ['a']", "must begin with");
        assert_refused("detect", "yolov8", "classes = ['a']\nthreshold = [0.5]", "is one number");
        assert_refused("detect", "yolov8", "classes = ['a']\nflips = true", "does not apply to a detector");
        assert_refused("classify", "logit", "classes = ['a']", "at least two");
    }

    fn twelve_bit_card(keys: &str) -> Card {
        let scale = "scale = { method = 'range', low = 0, high = 4095 }";
        Card::parse(&format!("task = 'segment'\noutput = 'logit'\n{scale}\n{keys}")).unwrap()
    }

    fn shape(bit_depth: u8) -> Shape {
        Shape::new(100, 1, 1, bit_depth).unwrap()
    }

    #[test]
    fn a_frame_of_too_few_bits_is_refused_unless_the_card_names_that_depth() {
        let fills = |keys: &str, bits: u8| twelve_bit_card(keys).check_range_is_filled(shape(bits)).is_ok();
        assert_eq!([fills("", 12), fills("", 11), fills("bit_depth = 8", 8)], [true, false, true]);
        let card = twelve_bit_card("bit_depth = 8");
        assert_eq!([8, 12].map(|bits| card.check_bit_depth(shape(bits)).is_ok()), [true, false]);
    }

    #[test]
    fn a_16_bit_frame_fits_a_12_bit_range_with_up_to_one_percent_of_hot_pixels() {
        let fits = |bits: u8, hot: usize| {
            let samples = [vec![4096; hot], vec![4095; 100 - hot]].concat();
            twelve_bit_card("").check_counts_fit(shape(bits), || Some(Image { shape: shape(bits), samples })).is_ok()
        };
        assert_eq!([fits(12, 0), fits(14, 0), fits(16, 1), fits(16, 2)], [true, false, true, false]);
    }
}
