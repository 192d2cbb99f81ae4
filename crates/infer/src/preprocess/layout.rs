//! The geometry of preprocessing for one graph and one frame size. The steps on the host and those on a GPU share it.

use super::tta::TtaTransform;
use crate::card::{Placement, TileSpan};
use crate::{Card, Signature, Task};
use anyhow::{Result, ensure};

/// How a frame is resized onto a canvas, padded, cut into tiles, and transformed for test-time augmentation.
pub struct Layout {
    /// The frame's height and width.
    pub frame: [usize; 2],
    pub placement: Placement,
    /// The size of the canvas with its padding.
    pub padded: [usize; 2],
    /// The tiles along the rows and along the columns. A card without tiles has one, of all of the padded canvas.
    pub tile_spans: [Vec<TileSpan>; 2],
    pub transforms: Vec<TtaTransform>,
}

impl Layout {
    pub fn new(card: &Card, signature: &Signature, frame: [usize; 2]) -> Result<Self> {
        let placement = match card.resize {
            Some(resize) => resize.place(signature.fixed_size(), frame)?,
            None => Placement { canvas: frame, size: frame, offset: [0; 2] },
        };
        let canvas = placement.canvas;
        let fixed = [signature.height, signature.width];
        let padded: [usize; 2] = match card.tiles {
            Some(_) => {
                [0, 1].map(|axis| canvas[axis].next_multiple_of(signature.multiple).max(fixed[axis].unwrap_or(0)))
            }
            None => signature.padded(canvas[0], canvas[1])?.into(),
        };
        ensure!(
            card.task != Task::Classify || padded == canvas,
            "the frame is not a size that the graph takes: give the card a `resize`"
        );
        let tile_spans = [0, 1].map(|axis| match card.tiles {
            Some(tiles) => tiles.spans(axis, padded[axis]),
            None => vec![(0, vec![1.0; padded[axis]])],
        });
        Ok(Self { frame, placement, padded, tile_spans, transforms: TtaTransform::all(card.flips, card.rotations) })
    }

    /// The height and width of each tile, before any transform.
    pub fn tile(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.tile_spans[axis][0].1.len())
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        self.tile_spans[0].len() * self.tile_spans[1].len()
    }

    /// For each position along an axis of the padded canvas, the sum of the weights that the tiles give it.
    pub fn total_weights(&self, axis: usize) -> Vec<f32> {
        let mut totals = vec![0.0; self.padded[axis]];
        for (start, weights) in &self.tile_spans[axis] {
            totals[*start..].iter_mut().zip(weights).for_each(|(total, weight)| *total += weight);
        }
        totals
    }

    /// The pixels that the graph sees for one frame.
    pub fn pixels(&self) -> usize {
        self.tiles() * self.transforms.len() * self.tile().iter().product::<usize>()
    }
}
