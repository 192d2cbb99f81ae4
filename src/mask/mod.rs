//! Masks as runs of pixels. Nothing here needs a dense copy to measure or combine them.

pub mod circles;
pub mod dialect;
pub mod inside;
pub mod matches;
pub mod polygon;
pub mod regions;
mod runs;
pub mod threshold;

pub use runs::Runs;

use crate::image::Shape;
use anyhow::{Result, ensure};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The pixels of one class or instance. Parts of a mask may touch or overlap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    pub class: Option<i32>,
    pub instance: Option<i32>,
    pub runs: Runs,
}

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

    /// Leaves out empty parts. With none left, the mask is a plain empty one.
    pub fn of_parts(width: u32, height: u32, parts: impl Iterator<Item = Part>) -> Self {
        let parts: Vec<Part> = parts.filter(|part| part.runs.area() > 0).collect();
        if parts.is_empty() { Self::plain(width, height, Runs::default()) } else { Self { width, height, parts } }
    }

    pub fn of_instances(width: u32, height: u32, instances: impl IntoIterator<Item = (i32, Runs)>) -> Self {
        Self::of_parts(
            width,
            height,
            instances.into_iter().map(|(number, runs)| Part { class: None, instance: Some(number), runs }),
        )
    }

    /// One instance for each value of a label image other than 0.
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

    pub fn pixels(&self) -> u32 {
        self.width * self.height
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

    pub fn area(&self) -> u32 {
        self.foreground().area()
    }

    /// The pixels for which `keep(in self, in other)` holds. It must not hold for the background.
    pub fn combine(&self, other: &Self, keep: fn(bool, bool) -> bool) -> Result<Self> {
        self.check_same_size(other)?;
        Ok(Self::plain(self.width, self.height, self.foreground().combine(&other.foreground(), keep)))
    }

    fn check_same_size(&self, other: &Self) -> Result<()> {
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

    /// Intersection over union. Two empty masks agree, and give 1.
    pub fn iou(&self, other: &Self) -> Result<f64> {
        let (shared, total) = self.overlap(other)?;
        Ok(if total == 0.0 { 1.0 } else { shared / (total - shared) })
    }

    /// The Dice coefficient. Two empty masks agree, and give 1.
    pub fn dice(&self, other: &Self) -> Result<f64> {
        let (shared, total) = self.overlap(other)?;
        Ok(if total == 0.0 { 1.0 } else { 2.0 * shared / total })
    }

    /// The shared area, and the sum of both areas.
    fn overlap(&self, other: &Self) -> Result<(f64, f64)> {
        let shared = self.combine(other, |a, b| a && b)?.area();
        Ok((shared.into(), (self.area() + other.area()).into()))
    }
}
