//! Which pixels and frames of a video its user wants measured, and the parsers of those settings.

use crate::mask::{Mask, Part, Runs};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use std::ops::RangeInclusive;

/// A region of interest: a rectangle of whole pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Roi {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

/// The part of a video that is measured: the pixels in `view`, in the frames of `window` that are not `excluded`.
#[derive(Debug, Clone, Serialize)]
pub struct Selection {
    pub view: Roi,
    pub window: RangeInclusive<i64>,
    pub excluded: Vec<RangeInclusive<i64>>,
}

impl Selection {
    /// Whether a frame is to be measured.
    pub fn uses(&self, frame: i64) -> bool {
        self.window.contains(&frame) && !self.excluded.iter().any(|range| range.contains(&frame))
    }
}

/// Splits a list at commas, semicolons and spaces.
fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ';', ' ']).filter(|item| !item.is_empty())
}

impl Roi {
    /// Reads `x,y,width,height`, which must lie in a frame of this size.
    pub fn parse(text: &str, frame_width: u32, frame_height: u32) -> Result<Self> {
        let numbers = items(text).map(|item| item.parse::<u32>().ok()).collect::<Option<Vec<_>>>();
        let [x, y, width, height] = numbers
            .and_then(|numbers| numbers.try_into().ok())
            .context("it must be x,y,width,height in whole pixels")?;
        ensure!(width > 0 && height > 0, "it is empty");
        ensure!(
            x.saturating_add(width) <= frame_width && y.saturating_add(height) <= frame_height,
            "as x,y,width,height it reaches beyond the frame of {frame_width}x{frame_height}"
        );
        Ok(Self { x, y, width, height })
    }

    /// Whether a position is at least `margin` pixels inside. The centre of the frame's first pixel is (0, 0).
    pub fn contains(&self, [x, y]: [f64; 2], margin: f64) -> bool {
        let inside = |at: f64, from: u32, length: u32| {
            (margin..f64::from(length) - margin).contains(&(at + 0.5 - f64::from(from)))
        };
        inside(x, self.x, self.width) && inside(y, self.y, self.height)
    }

    /// Clears a mask's pixels beyond the rectangle. The mask keeps its size and its coordinates.
    pub(super) fn crop(&self, mask: &Mask) -> Mask {
        let crop = |runs: &Runs| {
            let rows = runs.by_row(mask.width).filter(|(row, _)| (self.y..self.y + self.height).contains(row));
            let left = self.x;
            let right = self.x + self.width;
            rows.map(|(row, run)| row * mask.width + run.start.max(left)..row * mask.width + run.end.min(right))
                .collect()
        };
        Mask::of_parts(mask.width, mask.height, mask.parts.iter().map(|part| Part { runs: crop(&part.runs), ..*part }))
    }
}

/// Reads frame numbers and inclusive ranges, such as `3, 10-14`.
pub fn frame_ranges(text: &str) -> Result<Vec<RangeInclusive<i64>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
    };
    let text = text.split(['-', '–']).map(str::trim).join("-");
    items(&text)
        .map(|item| range(item).with_context(|| format!("'{item}' is not a frame or a range such as 10-14")))
        .collect()
}
