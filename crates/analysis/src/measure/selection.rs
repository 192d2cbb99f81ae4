//! Which pixels, frames and tracks of a video its user wants measured, and the parsers of those settings.

use super::roi::{Roi, items};
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;
use std::ops::RangeInclusive;

/// The part of a video that is measured: the pixels in `view`, in the frames of `window` that are not `excluded`.
#[derive(Debug, Clone, Serialize)]
pub struct Selection {
    pub view: Roi,
    pub window: RangeInclusive<i64>,
    pub excluded: Vec<RangeInclusive<i64>>,
    /// A track with a smaller diameter, in pixels, is no fragment.
    pub min_diameter: f64,
    /// The tracks that pass these places are no fragments.
    pub rejected: Vec<Anchor>,
}

/// A pixel of a frame, written `frame:x:y`. It names the track that passes there, whatever number a new mask gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Anchor {
    pub frame: i64,
    pub x: u32,
    pub y: u32,
}

impl Anchor {
    /// Reads a list of anchors.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let anchor = |item: &str| {
            let (frame, x, y) = item.split(':').map(|number| number.parse::<u32>().ok()).collect_tuple()?;
            Some(Self { frame: frame?.into(), x: x?, y: y? })
        };
        let context = |item: &str| format!("'{item}' is not frame:x:y, as the column anchor of tracks has it");
        items(text).map(|item| anchor(item).with_context(|| context(item))).collect()
    }
}

impl std::fmt::Display for Anchor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.frame, self.x, self.y)
    }
}

impl Selection {
    /// Whether a frame is to be measured.
    pub fn uses(&self, frame: i64) -> bool {
        self.window.contains(&frame) && !self.excluded.iter().any(|range| range.contains(&frame))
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
