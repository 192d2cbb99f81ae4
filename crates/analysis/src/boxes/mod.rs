//! Objects as boxes with a class: their geometry, the choice among overlapping ones, and COCO's scores.

pub mod scores;

use crate::mask::{Mask, Part, Runs, regions};
use anyhow::{Result, ensure};
use itertools::Itertools;
use std::ops::Range;

/// From this score on, a box is drawn and is a hot spot.
pub const CONFIDENT: f64 = 0.5;

/// As in COCO: the frame's top left corner is (0, 0), so the first pixel's centre is (0.5, 0.5).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Detection {
    pub class: String,
    /// None for a label that is taken as true.
    pub score: Option<f64>,
    pub rect: Rect,
    /// The object's, which may be less than the box's.
    pub area: f64,
    /// It stands for many objects that are not told apart.
    pub crowd: bool,
    /// The frame's id in the COCO file that this came from. It orders boxes of equal score.
    pub image_id: Option<i64>,
    pub mask: Option<Mask>,
}

impl Rect {
    pub fn between([left, top, right, bottom]: [f64; 4]) -> Self {
        Self { x: left, y: top, width: right - left, height: bottom - top }
    }

    pub fn around([x, y, width, height]: [f64; 4]) -> Self {
        Self { x: x - width / 2.0, y: y - height / 2.0, width, height }
    }

    /// The smallest that holds the pixels.
    pub fn of_runs(runs: &Runs, width: u32) -> Self {
        let edges = runs.by_row(width).map(|(row, columns)| [columns.start, row, columns.end, row + 1]);
        let edges = edges.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
        Self::between(edges.unwrap_or_default().map(f64::from))
    }

    pub fn edges(self) -> [f64; 4] {
        [self.x, self.y, self.x + self.width, self.y + self.height]
    }

    /// Clockwise as displayed, about its centre.
    pub fn corners_turned(self, degrees: f64) -> [[f64; 2]; 4] {
        let (sin, cos) = degrees.to_radians().sin_cos();
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[across, down]| {
            let (dx, dy) = (across * self.width, down * self.height);
            [self.x + self.width / 2.0 + dx * cos - dy * sin, self.y + self.height / 2.0 + dx * sin + dy * cos]
        })
    }

    pub fn area(self) -> f64 {
        self.width * self.height
    }

    /// In the coordinates of regions, where the first pixel's centre is (0, 0).
    pub fn centre(self) -> [f64; 2] {
        [self.x + self.width / 2.0 - 0.5, self.y + self.height / 2.0 - 0.5]
    }

    pub fn shared_area(self, other: Self) -> f64 {
        let (a, b) = (self.edges(), other.edges());
        (a[2].min(b[2]) - a[0].max(b[0])).max(0.0) * (a[3].min(b[3]) - a[1].max(b[1])).max(0.0)
    }

    pub fn iou(self, other: Self) -> f64 {
        let shared = self.shared_area(other);
        if shared > 0.0 { shared / (self.area() + other.area() - shared) } else { 0.0 }
    }

    pub fn clipped(self, width: u32, height: u32) -> Self {
        let (edges, limits) = (self.edges(), [width, height].map(f64::from));
        Self::between(std::array::from_fn(|i| edges[i].clamp(0.0, limits[i % 2])))
    }

    /// The rows and columns of the frame whose centres it covers, or else the one that holds its own.
    pub fn span(self, width: u32, height: u32) -> [Range<u32>; 2] {
        [(self.y, self.height, height), (self.x, self.width, width)].map(|(start, length, size)| {
            let (from, to, middle) =
                ((start - 0.5).ceil(), (start + length - 0.5).ceil(), (start + length / 2.0).floor());
            let (from, to) = if from < to { (from, to) } else { (middle, middle + 1.0) };
            (from as u32).min(size)..(to as u32).min(size)
        })
    }
}

impl Detection {
    pub fn new(class: &str, score: Option<f64>, rect: Rect) -> Self {
        Self { class: class.into(), score, rect, area: rect.area(), crowd: false, image_id: None, mask: None }
    }

    /// One for each region of a mask, with that region as its own mask.
    pub fn of_regions(mask: &Mask, class: &str) -> Vec<Self> {
        let detection = |(_, runs): (_, Runs)| Self {
            area: runs.area().into(),
            rect: Rect::of_runs(&runs, mask.width),
            mask: Some(Mask::plain(mask.width, mask.height, runs)),
            ..Self::new(class, None, Rect::between([0.0; 4]))
        };
        regions::split(mask).into_iter().map(detection).collect()
    }

    /// A label with no score is certain.
    pub fn confidence(&self) -> f64 {
        self.score.unwrap_or(1.0)
    }

    /// Those of its mask if it has one, and otherwise of its box.
    pub fn pixels(&self, width: u32, height: u32) -> Result<Runs> {
        if let Some(mask) = &self.mask {
            ensure!((mask.width, mask.height) == (width, height), "a box's mask and the frame differ in size");
            return Ok(mask.foreground().into_owned());
        }
        let [rows, columns] = self.rect.span(width, height);
        Ok(rows.map(|row| row * width + columns.start..row * width + columns.end).collect())
    }
}

/// Each box is an instance, numbered from 1.
pub fn to_mask(boxes: &[Detection], width: u32, height: u32) -> Result<Mask> {
    let part = |(instance, found): (i32, &Detection)| {
        anyhow::Ok(Part { class: None, instance: Some(instance), runs: found.pixels(width, height)? })
    };
    let parts: Vec<Part> = (1..).zip(boxes).map(part).try_collect()?;
    Ok(Mask::of_parts(width, height, parts.into_iter()))
}

/// At most `limit`, the highest score first, without those that overlap a better one of their class by over `iou`.
pub fn nms(mut boxes: Vec<Detection>, iou: Option<f64>, limit: usize) -> Vec<Detection> {
    boxes.sort_by(|a, b| b.confidence().total_cmp(&a.confidence()));
    let mut kept: Vec<Detection> = Vec::new();
    for found in boxes {
        let hides = |better: &Detection, iou: f64| better.rect.iou(found.rect) > iou && better.class == found.class;
        if kept.len() < limit && iou.is_none_or(|iou| !kept.iter().any(|better| hides(better, iou))) {
            kept.push(found);
        }
    }
    kept
}
