//! The geometry of axis-aligned bounding boxes.

use crate::mask::Runs;
use std::ops::Range;

/// A box, by its top left corner and its size in pixels. As in COCO, the frame's top left corner is (0, 0), so the
/// first pixel's centre is (0.5, 0.5).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    /// The bounding box of some points.
    pub fn of_points(points: &[[f64; 2]]) -> Self {
        let edge = |axis: usize, pick: fn(f64, f64) -> f64| points.iter().map(|point| point[axis]).fold(f64::NAN, pick);
        Self::between([edge(0, f64::min), edge(1, f64::min), edge(0, f64::max), edge(1, f64::max)])
    }

    /// The box with these edges.
    pub fn between([left, top, right, bottom]: [f64; 4]) -> Self {
        Self { x: left, y: top, width: right - left, height: bottom - top }
    }

    /// The box with this centre and size.
    pub fn around([x, y, width, height]: [f64; 4]) -> Self {
        Self { x: x - width / 2.0, y: y - height / 2.0, width, height }
    }

    /// The bounding box of a set of pixels, in a frame of this width.
    pub fn of_runs(runs: &Runs, width: u32) -> Self {
        let edges = runs.by_row(width).map(|(row, columns)| [columns.start, row, columns.end, row + 1]);
        let edges = edges.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
        Self::between(edges.unwrap_or_default().map(f64::from))
    }

    /// The left, top, right and bottom edges.
    pub fn edges(self) -> [f64; 4] {
        [self.x, self.y, self.x + self.width, self.y + self.height]
    }

    /// The corners after a rotation about the centre, clockwise as displayed.
    pub fn rotated_corners(self, degrees: f64) -> [[f64; 2]; 4] {
        let (sin, cos) = degrees.to_radians().sin_cos();
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[across, down]| {
            let dx = across * self.width;
            let dy = down * self.height;
            [self.x + self.width / 2.0 + dx * cos - dy * sin, self.y + self.height / 2.0 + dx * sin + dy * cos]
        })
    }

    pub fn area(self) -> f64 {
        self.width * self.height
    }

    /// The centre in the coordinates of regions, where the first pixel's centre is (0, 0).
    pub fn centre(self) -> [f64; 2] {
        [self.x + self.width / 2.0 - 0.5, self.y + self.height / 2.0 - 0.5]
    }

    /// The area of the intersection.
    pub fn shared_area(self, other: Self) -> f64 {
        let a = self.edges();
        let b = other.edges();
        (a[2].min(b[2]) - a[0].max(b[0])).max(0.0) * (a[3].min(b[3]) - a[1].max(b[1])).max(0.0)
    }

    /// Intersection over union, which is 0 for boxes that share no area.
    pub fn iou(self, other: Self) -> f64 {
        let shared = self.shared_area(other);
        if shared > 0.0 { shared / (self.area() + other.area() - shared) } else { 0.0 }
    }

    /// The part of the box that is within a frame of this size.
    pub fn clipped(self, width: u32, height: u32) -> Self {
        let edges = self.edges();
        let limits = [width, height].map(f64::from);
        Self::between(std::array::from_fn(|i| edges[i].clamp(0.0, limits[i % 2])))
    }

    /// The rows and the columns of a frame whose centres the box covers. Where it covers none, the range is the one row
    /// or column that holds the box's centre.
    pub fn span(self, width: u32, height: u32) -> [Range<u32>; 2] {
        [(self.y, self.height, height), (self.x, self.width, width)].map(|(start, length, size)| {
            let from = (start - 0.5).ceil();
            let to = (start + length - 0.5).ceil();
            let middle = (start + length / 2.0).floor();
            let covered = if from < to { from..to } else { middle..middle + 1.0 };
            (covered.start as u32).min(size)..(covered.end as u32).min(size)
        })
    }
}
