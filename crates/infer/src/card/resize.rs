//! The `[resize]` table of a card: the size to which a frame is resized, and its position in the graph's input.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const MAX_SIZE: usize = 8192;

/// How a frame is resized before inference.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    method: Method,
    /// The target height and width. The default is the graph's fixed size.
    size: Option<[usize; 2]>,
    #[serde(default)]
    pub antialias: bool,
    /// The input value in the bars of a letterbox.
    pub fill: Option<f32>,
}

/// How a frame is fitted to the target size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    /// Resizes to the target size, whatever the aspect ratio.
    Stretch,
    /// Keeps the aspect ratio, and centres the frame between bars.
    Letterbox,
    /// Resizes the shorter side to the first number, unless the longer side would then pass the second.
    Shortest,
}

/// Where a resized frame lies on the canvas that the graph sees. Each pair is `[rows, columns]`.
#[derive(Debug, Clone, Copy)]
pub struct Placement {
    /// The size of the resized frame with its bars.
    pub canvas: [usize; 2],
    /// The size of the resized frame.
    pub size: [usize; 2],
    /// The frame's top left corner on the canvas.
    pub offset: [usize; 2],
}

impl Resize {
    pub(super) fn check(self) -> Result<()> {
        ensure!(
            self.size.iter().flatten().all(|side| (1..=MAX_SIZE).contains(side)),
            "`size` must be from 1 to {MAX_SIZE}"
        );
        ensure!(self.fill.is_none_or(f32::is_finite), "`fill` must be finite");
        ensure!(
            self.method != Method::Shortest || self.size.is_some_and(|[shorter, longer]| shorter <= longer),
            "the method shortest needs `size = [SHORTER, LONGEST]`, such as [800, 1333]"
        );
        Ok(())
    }

    /// Places a frame of this height and width. `graph_size` is the graph's input size, if that is fixed.
    pub fn place(&self, graph_size: Option<[usize; 2]>, frame: [usize; 2]) -> Result<Placement> {
        let wanted = self.size.or(graph_size);
        let wanted = wanted.context("the graph takes any size, so [resize] needs `size`")?;
        let ratio = |to: usize, from: usize| to as f64 / from as f64;
        let zoomed =
            |zoom: f64, rounding: fn(f64) -> f64| frame.map(|side| (rounding(side as f64 * zoom) as usize).max(1));
        let (size, canvas) = match self.method {
            Method::Stretch => (wanted, wanted),
            Method::Letterbox => {
                (zoomed(ratio(wanted[0], frame[0]).min(ratio(wanted[1], frame[1])), f64::round_ties_even), wanted)
            }
            Method::Shortest => {
                let zoom = ratio(wanted[0], frame[0].min(frame[1])).min(ratio(wanted[1], frame[0].max(frame[1])));
                let size = zoomed(zoom, |side| (side + 1e-6).floor());
                (size, size)
            }
        };
        Ok(Placement { canvas, size, offset: [0, 1].map(|axis| (canvas[axis] - size[axis]) / 2) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The canvas, the size and the offset.
    fn place(method: Method, size: [usize; 2], frame: [usize; 2]) -> [[usize; 2]; 3] {
        let placement = Resize { method, size: Some(size), antialias: false, fill: None }.place(None, frame).unwrap();
        [placement.canvas, placement.size, placement.offset]
    }

    #[test]
    fn a_letterbox_centres_the_frame_and_rounds_ties_to_even() {
        assert_eq!(place(Method::Letterbox, [640, 640], [608, 1280]), [[640, 640], [304, 640], [168, 0]]);
        assert_eq!(place(Method::Letterbox, [10, 10], [20, 5]), [[10, 10], [10, 2], [0, 4]]);
        assert_eq!(place(Method::Letterbox, [10, 10], [20, 7]), [[10, 10], [10, 4], [0, 3]]);
        assert_eq!(place(Method::Letterbox, [10, 10], [1, 1000]), [[10, 10], [1, 10], [4, 0]]);
    }

    #[test]
    fn the_shorter_side_is_resized_unless_the_longer_would_pass_its_cap() {
        assert_eq!(place(Method::Shortest, [800, 1333], [480, 640]), [[800, 1066], [800, 1066], [0, 0]]);
        assert_eq!(place(Method::Shortest, [800, 1333], [1280, 608]), [[1333, 633], [1333, 633], [0, 0]]);
    }

    #[test]
    fn the_size_is_the_cards_or_else_the_graphs() {
        let stretch = |size| Resize { method: Method::Stretch, size, antialias: false, fill: None };
        assert_eq!(stretch(Some([8, 6])).place(Some([32, 64]), [5, 5]).unwrap().size, [8, 6]);
        assert_eq!(stretch(None).place(Some([32, 64]), [5, 5]).unwrap().size, [32, 64]);
        let error = stretch(None).place(None, [5, 5]).unwrap_err();
        assert_eq!(error.to_string(), "the graph takes any size, so [resize] needs `size`");
    }
}
