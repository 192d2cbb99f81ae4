//! The values of a card's keys for thresholds, ensembles, tiles, stacks and `skip_empty`.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use super::{Output, Resize};
use anyhow::{Result, ensure};
use framelake_analysis::image::scale::Scale;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const MAX_TILE_SIZE: usize = 8192;
const MAX_SLICES: u64 = 256;

/// A per-class setting: one value for all classes, or a list with one for each.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "this is neither a valid value nor a list with one for each class")]
pub enum Each<T> {
    Many(Vec<T>),
    One(T),
}

/// The probability above which a pixel or a box is kept.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Threshold {
    Fixed(f64),
    /// A percentile of each frame's own probabilities.
    Percentile {
        percentile: f64,
    },
}

/// A graph of an ensemble, with the keys in which it differs from the card.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    #[serde(skip_serializing)]
    pub onnx: Option<PathBuf>,
    #[serde(default = "default_weight")]
    pub weight: f64,
    pub output: Option<Output>,
    pub output_name: Option<String>,
    pub pad_multiple: Option<usize>,
    pub scale: Option<Scale>,
    pub resize: Option<Resize>,
    pub tiles: Option<Tiles>,
}

/// Sliding-window inference: the graph sees overlapping tiles, whose probabilities are blended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tiles {
    /// The height and the width.
    pub size: [usize; 2],
    stride: [usize; 2],
    /// The width of the margin that is discarded, at each edge of a tile that has a neighbour.
    ignore: Option<usize>,
    #[serde(default)]
    blend: Blend,
}

/// How overlapping tiles are weighted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Blend {
    #[default]
    Mean,
    /// A pixel weighs as much as its distance from the tile's edge, along each axis.
    Linear,
}

/// Several frames as one input: a temporal window around each frame, or a range of slices of a volume.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "`stack` is { before = N, after = N } or { slices = [FIRST, LAST] }"
)]
pub enum Stack {
    Window { before: u32, after: u32 },
    Volume { slices: [u32; 2] },
}

/// A card's `skip_empty`: the graph runs only on the square tiles in which something stands out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    /// The contrast, in counts, from which a tile is run.
    pub contrast: u16,
    #[serde(default = "default_size")]
    pub size: usize,
    #[serde(default = "default_stride")]
    pub stride: usize,
}

/// The default side of a `skip_empty` tile, in pixels.
fn default_size() -> usize {
    128
}

fn default_stride() -> usize {
    96
}

/// Where a tile starts along one axis, and the weight of each of its pixels.
pub type TileSpan = (usize, Vec<f32>);

fn default_weight() -> f64 {
    1.0
}

impl<T> Each<T> {
    /// Wraps the values. A list of one becomes `One`, so that the stored form does not depend on how it was given.
    pub fn of(mut values: Vec<T>) -> Self {
        if values.len() == 1 { Self::One(values.remove(0)) } else { Self::Many(values) }
    }

    pub fn all(&self) -> &[T] {
        match self {
            Self::Many(values) => values,
            Self::One(value) => std::slice::from_ref(value),
        }
    }

    /// The value for class `i`.
    pub fn get(&self, i: usize) -> &T {
        &self.all()[if matches!(self, Self::One(_)) { 0 } else { i }]
    }

    /// Whether there is a value for each of `count` classes.
    pub(super) fn fits(&self, count: usize) -> bool {
        matches!(self, Self::One(_)) || self.all().len() == count
    }
}

impl Tiles {
    pub(super) fn check(self) -> Result<()> {
        for (size, stride) in self.size.into_iter().zip(self.stride) {
            ensure!(size <= MAX_TILE_SIZE, "a tile's `size` is at most {MAX_TILE_SIZE}");
            ensure!(
                (size.div_ceil(16).max(1)..=size).contains(&stride),
                "a tile's `stride` is from a sixteenth of its `size` to all of it"
            );
            ensure!(
                self.ignore.is_none_or(|ignore| ignore <= (size - stride) / 2),
                "`ignore` is at most half of the tiles' overlap, or it leaves gaps"
            );
        }
        Ok(())
    }

    /// The tiles along one axis of `length` pixels, where axis 0 is the rows. By default each tile discards its half of
    /// the overlap, so a pixel comes from the tile that gives it the most context.
    pub fn spans(self, axis: usize, length: usize) -> Vec<TileSpan> {
        let size = self.size[axis].min(length);
        let stride = self.stride[axis];
        let last = length - size;
        let ignore = self.ignore.unwrap_or((self.size[axis] - stride) / 2);
        let weight = |start: usize, at: usize| match self.blend {
            _ if (start > 0 && at < ignore) || (start < last && at >= size - ignore) => 0.0,
            Blend::Mean => 1.0,
            Blend::Linear => (at + 1).min(size - at) as f32,
        };
        (0..last)
            .step_by(stride)
            .chain([last])
            .map(|start| (start, (0..size).map(|at| weight(start, at)).collect()))
            .collect()
    }
}

impl Stack {
    pub(super) fn check(self) -> Result<()> {
        let count = match self {
            Self::Window { before, after } => u64::from(before) + u64::from(after) + 1,
            Self::Volume { slices: [first, last] } => (u64::from(last) + 1).saturating_sub(first.into()),
        };
        ensure!(
            (1..=MAX_SLICES).contains(&count),
            "a `stack` has from 1 to {MAX_SLICES} frames, with the first before the last"
        );
        Ok(())
    }

    /// The number of frames in one input.
    pub fn depth(self) -> usize {
        match self {
            Self::Window { before, after } => (before + after + 1) as usize,
            Self::Volume { slices: [first, last] } => (last - first + 1) as usize,
        }
    }

    /// The frames from which the result at `frame` is made, in a video of `length` frames. A window repeats the first
    /// or the last frame where it overhangs. A volume has one result, at frame 0, and gives `None` elsewhere.
    pub fn frames(self, frame: i64, length: i64) -> Result<Option<Vec<i64>>> {
        ensure!((0..length).contains(&frame), "the video has the frames 0 to {}, and no frame {frame}", length - 1);
        Ok(match self {
            Self::Window { before, after } => Some(
                (frame - i64::from(before)..=frame + i64::from(after))
                    .map(|frame| frame.clamp(0, length - 1))
                    .collect(),
            ),
            Self::Volume { .. } if frame > 0 => None,
            Self::Volume { slices: [first, last] } => {
                ensure!(
                    i64::from(last) < length,
                    "the model takes the slices {first} to {last}, but the video's last is {}",
                    length - 1
                );
                Some((first.into()..=last.into()).collect())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    fn tiles(size: usize, stride: usize, ignore: Option<usize>, blend: Blend) -> Tiles {
        Tiles { size: [size; 2], stride: [stride; 2], ignore, blend }
    }

    #[test]
    fn tiles_discard_their_margins_only_beside_a_neighbour() {
        let spans = tiles(4, 2, None, Blend::Mean).spans(0, 7);
        let expected = [(0, [1.0, 1.0, 1.0, 0.0]), (2, [0.0, 1.0, 1.0, 0.0]), (3, [0.0, 1.0, 1.0, 1.0])];
        assert_eq!(spans, expected.map(|(start, weights)| (start, weights.to_vec())));
    }

    #[test]
    fn linear_weights_rise_towards_the_middle() {
        let spans = tiles(5, 3, Some(0), Blend::Linear).spans(1, 8);
        assert_eq!(spans, [0, 3].map(|start| (start, vec![1.0, 2.0, 3.0, 2.0, 1.0])));
    }

    #[test]
    fn a_tile_shrinks_to_a_smaller_frame() {
        assert_eq!(tiles(8, 4, None, Blend::Mean).spans(0, 3), [(0, vec![1.0; 3])]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn valid_tiles_leave_no_gap(stride in 1..12usize, overlap in 0..12usize, length in 1..80usize) {
            let tiles = tiles(stride + overlap, stride, None, Blend::Linear);
            tiles.check().unwrap();
            let mut totals = vec![0.0; length];
            for (start, weights) in tiles.spans(0, length) {
                (start..).zip(weights).for_each(|(at, weight)| totals[at] += weight);
            }
            prop_assert!(totals.iter().all(|&total| total > 0.0));
        }
    }

    #[test]
    fn a_window_repeats_the_first_and_the_last_frame() {
        let stack = Stack::Window { before: 2, after: 1 };
        assert_eq!(stack.depth(), 4);
        let frames = [0, 2, 4].map(|frame| stack.frames(frame, 5).unwrap().unwrap());
        assert_eq!(frames, [[0, 0, 0, 1], [0, 1, 2, 3], [2, 3, 4, 4]]);
        assert_eq!(stack.frames(5, 5).unwrap_err().to_string(), "the video has the frames 0 to 4, and no frame 5");
    }

    #[test]
    fn a_volume_has_one_result_and_needs_all_its_slices() {
        let stack = Stack::Volume { slices: [2, 4] };
        assert_eq!(stack.depth(), 3);
        assert_eq!([0, 1].map(|frame| stack.frames(frame, 5).unwrap()), [Some(vec![2, 3, 4]), None]);
        let error = stack.frames(0, 4).unwrap_err();
        assert_eq!(error.to_string(), "the model takes the slices 2 to 4, but the video's last is 3");
    }
}
