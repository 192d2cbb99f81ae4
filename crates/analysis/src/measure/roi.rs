//! A region of interest: the rectangle or polygon of a frame that is measured.

use crate::mask::{Mask, Part, Runs, polygon};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;

/// The most corners of a polygon.
const MAX_CORNERS: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Roi {
    /// The outline, in pixels from the frame's top left corner.
    pub corners: Vec<[f64; 2]>,
    /// The pixels inside, and those of them that are not at the edge. Both are `None` for a whole frame.
    #[serde(skip)]
    pixels: Option<[Runs; 2]>,
}

/// Splits a list at commas, semicolons, spaces and brackets.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ';', ' ', '(', ')', '[', ']']).filter(|item| !item.is_empty())
}

fn rectangle([left, top, width, height]: [f64; 4]) -> Vec<[f64; 2]> {
    vec![[left, top], [left + width, top], [left + width, top + height], [left, top + height]]
}

impl Roi {
    pub fn whole(width: u32, height: u32) -> Self {
        Self { corners: rectangle([0, 0, width, height].map(f64::from)), pixels: None }
    }

    /// Reads `x,y,width,height`, or the `x,y` of three or more corners. Either must lie in a frame of this size.
    pub fn parse(text: &str, frame_width: u32, frame_height: u32) -> Result<Self> {
        const FORMS: &str = "it must be x,y,width,height in whole pixels, or x,y for each of 3 or more corners";
        let number = |item: &str| item.parse::<u32>().ok().map(f64::from);
        let numbers = items(text).map(number).collect::<Option<Vec<_>>>().context(FORMS)?;
        let (corners, form) = match (&numbers[..], numbers.as_chunks::<2>()) {
            (&[x, y, width, height], _) => (rectangle([x, y, width, height]), "x,y,width,height"),
            (_, (corners @ [_, _, _, ..], [])) => (corners.to_vec(), "a polygon"),
            _ => bail!(FORMS),
        };
        ensure!(corners.len() <= MAX_CORNERS, "a polygon may have up to {MAX_CORNERS} corners");
        ensure!(
            corners.iter().all(|&[x, y]| x <= frame_width.into() && y <= frame_height.into()),
            "as {form} it reaches beyond the frame of {frame_width}x{frame_height}"
        );
        let inside = polygon::fill(corners.as_flattened(), frame_width, frame_height)?;
        ensure!(inside.area() > 0, "it is empty");
        let interior = eroded(&inside, frame_width);
        Ok(Self { corners, pixels: Some([inside, interior]) })
    }

    /// The pixels inside, or `None` for a whole frame.
    pub fn inside(&self) -> Option<&Runs> {
        self.pixels.as_ref().map(|[inside, _]| inside)
    }

    /// Whether a position is at least `margin` pixels inside. The centre of the frame's first pixel is (0, 0).
    pub fn contains(&self, position: [f64; 2], margin: f64) -> bool {
        let [x, y] = position.map(|at| at + 0.5);
        let mut is_inside = false;
        for (&[ax, ay], &[bx, by]) in self.corners.iter().circular_tuple_windows() {
            // A ray to the right leaves the polygon once more than it enters, if it starts inside.
            is_inside ^= (ay > y) != (by > y) && x < ax + (y - ay) * (bx - ax) / (by - ay);
            if margin > 0.0 {
                let length_squared = (bx - ax).powi(2) + (by - ay).powi(2);
                let along = (((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / length_squared).clamp(0.0, 1.0);
                if (x - ax - along * (bx - ax)).powi(2) + (y - ay - along * (by - ay)).powi(2) < margin * margin {
                    return false;
                }
            }
        }
        is_inside
    }

    /// Clears a mask's pixels beyond the region. The mask keeps its size and its coordinates.
    pub(super) fn crop(&self, mask: &Mask) -> Mask {
        let Some([inside, _]) = &self.pixels else { return mask.clone() };
        let crop = |part: &Part| Part { runs: inside.intersection(&part.runs), ..*part };
        Mask::of_parts(mask.width, mask.height, mask.parts.iter().map(crop))
    }

    /// Whether any of these pixels is at the edge of a region that is less than the whole frame.
    pub(super) fn cuts(&self, runs: &Runs) -> bool {
        self.pixels.as_ref().is_some_and(|[_, interior]| interior.shared_area(runs) < runs.area())
    }
}

/// The pixels whose four neighbours are all in the set.
fn eroded(runs: &Runs, width: u32) -> Runs {
    let lowered: Runs = runs.iter().map(|run| run.start + width..run.end + width).collect();
    let raised: Runs = runs.iter().map(|run| run.start.saturating_sub(width)..run.end.saturating_sub(width)).collect();
    let narrowed: Runs =
        runs.by_row(width).map(|(row, run)| row * width + run.start + 1..row * width + run.end - 1).collect();
    lowered.intersection(&raised).intersection(&narrowed)
}
