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
    /// The padding on all four sides of the canvas, for a graph that scores only the middle of its input.
    pub margin: usize,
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
        let transforms = TtaTransform::all(card.flips, card.rotations);
        let margin = signature.margin;
        if let Some(tile) = signature.fixed_size().filter(|_| margin > 0) {
            let scored = signature.scored(tile);
            let padded = [0, 1].map(|axis| canvas[axis].next_multiple_of(scored[axis]) + 2 * margin);
            let tile_spans = [0, 1].map(|axis| {
                let weights = [vec![0.0; margin], vec![1.0; scored[axis]], vec![0.0; margin]].concat();
                (0..canvas[axis]).step_by(scored[axis]).map(|start| (start, weights.clone())).collect()
            });
            return Ok(Self { frame, placement, margin, padded, tile_spans, transforms });
        }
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
        Ok(Self { frame, placement, margin, padded, tile_spans, transforms })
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

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: Signature = Signature::for_test(16);
    const FIXED: Signature = Signature { height: Some(32), width: Some(64), ..FREE };

    fn layout(keys: &str, signature: Signature, frame: [usize; 2]) -> Result<Layout> {
        Layout::new(&Card::for_test("segment", "logit", keys)?, &signature, frame)
    }

    #[test]
    fn a_frame_is_padded_to_the_graphs_multiple_or_its_fixed_size() {
        assert_eq!(layout("", FREE, [16, 33]).unwrap().padded, [16, 48]);
        assert_eq!(layout("", FIXED, [16, 33]).unwrap().padded, [32, 64]);
        let error = layout("", FIXED, [33, 16]).err().unwrap().to_string();
        assert!(error.starts_with("the frame is 16x33, but the graph takes at most 64x32"), "{error}");
    }

    #[test]
    fn tiles_cover_the_padded_frame_under_each_transform() {
        let layout = layout("flips = true\ntiles = { size = [32, 64], stride = [32, 32] }", FIXED, [10, 100]).unwrap();
        assert_eq!([layout.padded, layout.tile()], [[32, 112], [32, 64]]);
        assert_eq!(layout.tile_spans[1].iter().map(|span| span.0).collect::<Vec<_>>(), [0, 32, 48]);
        assert_eq!(layout.total_weights(1), [vec![1.0; 64], vec![2.0; 16], vec![1.0; 32]].concat());
        assert_eq!(layout.pixels(), 3 * 4 * 32 * 64);
    }

    #[test]
    fn a_classifiers_frame_is_never_padded() {
        let card = Card::for_test("classify", "logit", "classes = ['a', 'b']").unwrap();
        assert_eq!([[16, 32], [16, 33]].map(|frame| Layout::new(&card, &FREE, frame).is_ok()), [true, false]);
    }
}
