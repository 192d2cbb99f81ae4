//! A detected or labelled object, its conversions to and from masks, and non-maximum suppression.

use super::rect::Rect;
use crate::mask::{Mask, Part, Runs, regions};
use anyhow::{Result, ensure};
use itertools::Itertools;

/// The least score at which a detection is drawn, and counts as a hot spot in an infrared video.
pub const DEFAULT_MIN_SCORE: f64 = 0.5;

/// One object in one frame, as a model found it or as it was labelled.
#[derive(Debug, Clone, PartialEq)]
pub struct Detection {
    pub class: String,
    /// The model's confidence, or `None` for a label that is taken as true.
    pub score: Option<f64>,
    pub rect: Rect,
    /// The object's area, which may be less than its box's.
    pub area: f64,
    /// COCO's `iscrowd`: whether the box stands for many objects that are not told apart.
    pub crowd: bool,
    /// The frame's id in the COCO file that this came from. It orders boxes of equal score.
    pub image_id: Option<i64>,
    pub mask: Option<Mask>,
}

impl Detection {
    pub fn new(class: &str, score: Option<f64>, rect: Rect) -> Self {
        Self { class: class.into(), score, rect, area: rect.area(), crowd: false, image_id: None, mask: None }
    }

    /// Makes a detection of each region of a mask, with that region as its own mask.
    pub fn of_regions(mask: &Mask, class: &str) -> Vec<Self> {
        let detection = |(_, runs): (_, Runs)| Self {
            area: runs.area().into(),
            rect: Rect::of_runs(&runs, mask.width),
            mask: Some(Mask::plain(mask.width, mask.height, runs)),
            ..Self::new(class, None, Rect::between([0.0; 4]))
        };
        regions::split(mask).into_iter().map(detection).collect()
    }

    /// The score, or 1 for a label that has none.
    pub fn confidence(&self) -> f64 {
        self.score.unwrap_or(1.0)
    }

    /// The pixels of the object's mask if it has one, and otherwise those of its box, in a frame of this size.
    pub fn pixels(&self, width: u32, height: u32) -> Result<Runs> {
        if let Some(mask) = &self.mask {
            ensure!((mask.width, mask.height) == (width, height), "a box's mask and the frame differ in size");
            return Ok(mask.foreground().into_owned());
        }
        let [rows, columns] = self.rect.span(width, height);
        Ok(rows.map(|row| row * width + columns.start..row * width + columns.end).collect())
    }
}

/// Makes a mask in which each detection is an instance, numbered from 1.
pub fn to_mask(boxes: &[Detection], width: u32, height: u32) -> Result<Mask> {
    let part = |(instance, found): (i32, &Detection)| {
        anyhow::Ok(Part { class: None, instance: Some(instance), runs: found.pixels(width, height)? })
    };
    let parts: Vec<Part> = (1..).zip(boxes).map(part).try_collect()?;
    Ok(Mask::of_parts(width, height, parts.into_iter()))
}

/// Non-maximum suppression. Keeps at most `limit` boxes, the highest score first, without those that overlap a better
/// one of their class by more than `iou`. Each box carries a value of the caller's.
pub fn nms<T>(mut boxes: Vec<(Detection, T)>, iou: Option<f64>, limit: usize) -> Vec<(Detection, T)> {
    boxes.sort_by(|(a, _), (b, _)| b.confidence().total_cmp(&a.confidence()));
    let mut kept: Vec<(Detection, T)> = Vec::new();
    for (found, value) in boxes {
        let suppresses =
            |better: &Detection, iou: f64| better.rect.iou(found.rect) > iou && better.class == found.class;
        if kept.len() < limit && iou.is_none_or(|iou| !kept.iter().any(|(better, _)| suppresses(better, iou))) {
            kept.push((found, value));
        }
    }
    kept
}
