//! The `[resize]` table of a card: the size at which a graph sees a frame, and where in its input.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const MAX_SIZE: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    method: Method,
    size: Option<[usize; 2]>,
    #[serde(default)]
    pub antialias: bool,
    pub fill: Option<f32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    /// To the height and width.
    Stretch,
    /// As large as fits them, in the middle.
    Letterbox,
    /// The shorter side to the first number, unless the longer would then pass the second.
    Shortest,
}

/// Each pair is for the rows and then the columns.
#[derive(Debug, Clone, Copy)]
pub struct Placement {
    /// Of the resized frame with its bars.
    pub canvas: [usize; 2],
    /// Of the frame within it.
    pub size: [usize; 2],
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
