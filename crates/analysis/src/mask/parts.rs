//! A frame's segmentation mask, as parts that may each have a class and an instance number, with set operations and
//! overlap scores.

use super::runs::Runs;
use crate::image::Shape;
use anyhow::{Result, ensure};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The pixels of one class or instance. Parts of a mask may touch or overlap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    pub class: Option<i32>,
    pub instance: Option<i32>,
    pub runs: Runs,
}

/// The foreground of a frame of this size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mask {
    pub width: u32,
    pub height: u32,
    pub parts: Vec<Part>,
}

/// The number of pixels in a mask of this size, if the size is within the limit.
pub fn pixel_count(width: u32, height: u32) -> Result<u32> {
    Ok(Shape::new(width, height, 1, 1)?.samples() as u32)
}

impl Mask {
    /// A mask with no classes or instances.
    pub fn plain(width: u32, height: u32, runs: Runs) -> Self {
        Self { width, height, parts: vec![Part { class: None, instance: None, runs }] }
    }

    /// Makes a mask of the parts that are not empty. With none, the mask is a plain empty one.
    pub fn of_parts(width: u32, height: u32, parts: impl Iterator<Item = Part>) -> Self {
        let parts: Vec<Part> = parts.filter(|part| part.runs.area() > 0).collect();
        if parts.is_empty() { Self::plain(width, height, Runs::default()) } else { Self { width, height, parts } }
    }

    /// Makes a mask with no classes from pairs of an instance's number and its pixels.
    pub fn of_instances(width: u32, height: u32, instances: impl IntoIterator<Item = (i32, Runs)>) -> Self {
        Self::of_parts(
            width,
            height,
            instances.into_iter().map(|(number, runs)| Part { class: None, instance: Some(number), runs }),
        )
    }

    /// Makes a mask with one instance for each value of a label image other than 0.
    pub fn from_labels(width: u32, height: u32, labels: &[i32]) -> Self {
        let mut instances = BTreeMap::<i32, Runs>::new();
        let mut start = 0;
        for run in labels.chunk_by(|a, b| a == b) {
            let end = start + run.len() as u32;
            if run[0] != 0 {
                instances.entry(run[0]).or_default().push(start..end);
            }
            start = end;
        }
        Self::of_instances(width, height, instances)
    }

    /// The number of pixels in the whole frame.
    pub fn pixels(&self) -> u32 {
        self.width * self.height
    }

    /// The mask that covers a whole frame of this size.
    pub fn full(width: u32, height: u32) -> Self {
        Self::plain(width, height, std::iter::once(0..width * height).collect())
    }

    pub fn has_instances(&self) -> bool {
        self.parts.iter().any(|part| part.instance.is_some())
    }

    /// The pixels that are in any part.
    pub fn foreground(&self) -> Cow<'_, Runs> {
        match &self.parts[..] {
            [only] => Cow::Borrowed(&only.runs),
            parts => Cow::Owned(parts.iter().flat_map(|part| part.runs.iter()).collect()),
        }
    }

    /// The number of pixels in the foreground.
    pub fn area(&self) -> u32 {
        self.foreground().area()
    }

    /// The pixels for which `keep(in self, in other)` holds. It must not hold for the background. Each class is
    /// combined by itself, with the same class or with all of a mask that has none.
    pub fn combine(&self, other: &Self, keep: fn(bool, bool) -> bool) -> Result<Self> {
        self.check_same_size(other)?;
        let runs = |a: &Self, b: &Self| a.foreground().combine(&b.foreground(), keep);
        let sides = [self, other];
        let alone = [keep(true, false), keep(false, true)];
        let classified = sides.map(|mask| mask.is_classified() == Some(true));
        let keeps_plain = (0..2).any(|side| alone[side] && sides[side].is_classified() == Some(false));
        if keeps_plain || !classified.contains(&true) {
            ensure!(
                !(0..2).any(|side| alone[side] && classified[side]),
                "only one of the masks has classes: give the other one with mask_as"
            );
            return Ok(Self::plain(self.width, self.height, runs(self, other)));
        }
        let part = |class: i32| {
            let [a, b] = [0, 1].map(|side| match classified[side] {
                true => Cow::Owned(sides[side].of_class(class)),
                false => Cow::Borrowed(sides[side]),
            });
            Part { class: Some(class), instance: None, runs: runs(&a, &b) }
        };
        Ok(Self::of_parts(self.width, self.height, self.classes().merge(other.classes()).dedup().map(part)))
    }

    pub(super) fn check_same_size(&self, other: &Self) -> Result<()> {
        ensure!(
            (self.width, self.height) == (other.width, other.height),
            "the masks differ in size: {}x{} and {}x{}",
            self.width,
            self.height,
            other.width,
            other.height
        );
        Ok(())
    }

    /// The parts of one class.
    pub fn of_class(&self, class: i32) -> Self {
        Self::of_parts(self.width, self.height, self.parts.iter().filter(|part| part.class == Some(class)).cloned())
    }

    /// The classes that the mask has, in order.
    pub fn classes(&self) -> impl Iterator<Item = i32> {
        self.parts.iter().filter_map(|part| part.class).sorted().dedup()
    }

    /// Whether all the mask's pixels have classes, or `None` for an empty mask.
    pub fn is_classified(&self) -> Option<bool> {
        let mut parts = self.parts.iter().filter(|part| part.runs.area() > 0).peekable();
        parts.peek().is_some().then(|| parts.all(|part| part.class.is_some()))
    }

    /// Puts the whole mask in one class, or in none. Instances stay apart, and the other parts are joined.
    pub fn with_class(self, class: Option<i32>) -> Self {
        let (instances, rest): (Vec<_>, Vec<_>) = self.parts.into_iter().partition(|part| part.instance.is_some());
        let rest = Part { class, instance: None, runs: rest.iter().flat_map(|part| part.runs.iter()).collect() };
        let parts = [rest].into_iter().chain(instances).map(|part| Part { class, ..part });
        Self::of_parts(self.width, self.height, parts)
    }

    /// Intersection over union. Two empty masks agree, and give 1.
    pub fn iou(&self, other: &Self) -> Result<f64> {
        let [shared, ours, theirs] = self.overlap(other)?;
        Ok(if ours + theirs == 0.0 { 1.0 } else { shared / (ours + theirs - shared) })
    }

    /// The Dice coefficient. Two empty masks agree, and give 1.
    pub fn dice(&self, other: &Self) -> Result<f64> {
        let [shared, ours, theirs] = self.overlap(other)?;
        Ok(if ours + theirs == 0.0 { 1.0 } else { 2.0 * shared / (ours + theirs) })
    }

    /// The areas of the intersection, of `self` and of `other`. If both masks have classes, these are sums over the
    /// classes.
    pub fn overlap(&self, other: &Self) -> Result<[f64; 3]> {
        self.check_same_size(other)?;
        let areas =
            |a: &Self, b: &Self| [a.foreground().shared_area(&b.foreground()), a.area(), b.area()].map(f64::from);
        if [self, other].iter().any(|mask| mask.is_classified() == Some(false)) {
            return Ok(areas(self, other));
        }
        let each = self
            .classes()
            .merge(other.classes())
            .dedup()
            .map(|class| areas(&self.of_class(class), &other.of_class(class)));
        Ok(each.fold([0.0; 3], |sum, own| std::array::from_fn(|i| sum[i] + own[i])))
    }
}
