//! Averages probabilities on the host: over TTA transforms, overlapping tiles and ensemble members.
//!
//! A plane has one class's probability for each pixel. The canvas is the frame after resizing and letterboxing.

use super::scores::Planes;
use crate::Card;
use crate::card::{Placement, TileSpan};
use crate::preprocess::layout::Layout;
use framelake_analysis::image::resize::resize;
use itertools::izip;

/// Adds `weight` times the planes to a sum, which may be empty so far.
pub fn add(sum: &mut Planes, planes: Planes, weight: f32) {
    if !sum.is_empty() {
        for (sum, plane) in sum.iter_mut().zip(planes) {
            sum.iter_mut().zip(plane).for_each(|(sum, value)| *sum += weight * value);
        }
        return;
    }
    *sum = planes;
    if weight != 1.0 {
        for plane in sum {
            plane.iter_mut().for_each(|value| *value *= weight);
        }
    }
}

/// Adds a tile with its weights to a sum over the padded canvas, which may be empty so far.
pub fn add_tile(
    sum: &mut Planes,
    layout: &Layout,
    ((top, down), (left, across)): (&TileSpan, &TileSpan),
    tile: Planes,
) {
    if layout.tiles() == 1 {
        *sum = tile;
        return;
    }
    let [height, width] = layout.padded;
    sum.resize_with(tile.len(), || vec![0.0; height * width]);
    for (sum, plane) in sum.iter_mut().zip(tile) {
        for (y, row, down) in izip!(*top.., plane.chunks_exact(across.len()), down) {
            izip!(&mut sum[y * width + left..], row, across)
                .for_each(|(sum, value, across)| *sum += down * across * value);
        }
    }
}

/// Puts zeros around planes of this size, in the place of a tile's unscored margin.
pub fn with_margin(planes: Planes, [height, width]: [usize; 2], margin: usize) -> Planes {
    let row = width + 2 * margin;
    let enlarged = |plane: &Vec<f32>| {
        let mut all = vec![0.0; (height + 2 * margin) * row];
        for (y, own) in (margin..).zip(plane.chunks_exact(width)) {
            all[y * row + margin..][..width].copy_from_slice(own);
        }
        all
    };
    if margin == 0 { planes } else { planes.iter().map(enlarged).collect() }
}

/// Turns a sum of tiles into probabilities at the frame's size: divides by the tiles' weights, crops the padding and
/// the letterbox's bars, and undoes the resizing.
pub fn in_frame(card: &Card, layout: &Layout, sum: Planes) -> Planes {
    let Placement { size, offset, .. } = layout.placement;
    let [top, left] = offset.map(|start| start + layout.margin);
    let width = layout.padded[1];
    let [down, across] = [0, 1].map(|axis| layout.total_weights(axis));
    let restore = |mut plane: Vec<f32>| {
        if layout.tiles() > 1 {
            for (row, down) in plane.chunks_exact_mut(width).zip(&down) {
                row.iter_mut().zip(&across).for_each(|(sum, across)| *sum /= down * across);
            }
        }
        if size != layout.padded {
            for y in 0..size[0] {
                let start = (top + y) * width + left;
                plane.copy_within(start..start + size[1], y * size[1]);
            }
            plane.truncate(size[0] * size[1]);
        }
        if size == layout.frame { plane } else { resize(&plane, size, layout.frame, card.antialiases()) }
    };
    sum.into_iter().map(restore).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Signature;
    use crate::testing::seeded;
    use itertools::iproduct;
    use proptest::prelude::*;

    fn layout(keys: &str, multiple: usize, frame: [usize; 2]) -> (Card, Layout) {
        let card = Card::for_test("segment", "logit", keys).unwrap();
        let signature = Signature::for_test(multiple);
        let layout = Layout::new(&card, &signature, frame).unwrap();
        (card, layout)
    }

    /// The frame's plane, from tiles whose values `value` gives by the tile's index and the pixel's row and column.
    fn blended((card, layout): (Card, Layout), value: impl Fn(usize, usize, usize) -> usize) -> Vec<f32> {
        let [height, width] = layout.tile();
        let mut sum = Planes::new();
        for (index, (rows, columns)) in iproduct!(&layout.tile_spans[0], &layout.tile_spans[1]).enumerate() {
            let tile = iproduct!(0..height, 0..width).map(|(y, x)| value(index, rows.0 + y, columns.0 + x) as f32);
            add_tile(&mut sum, &layout, (rows, columns), vec![tile.collect()]);
        }
        in_frame(&card, &layout, sum).remove(0)
    }

    #[test]
    fn members_are_added_by_their_weights() {
        let mut mean = Planes::new();
        add(&mut mean, vec![vec![4.0, 8.0], vec![0.0, 4.0]], 0.25);
        add(&mut mean, vec![vec![8.0, 0.0], vec![4.0, 4.0]], 0.75);
        assert_eq!(mean, [[7.0, 2.0], [3.0, 4.0]]);
    }

    #[test]
    fn an_overlap_is_split_or_averaged_as_the_card_says() {
        let row = |keys: &str| {
            let tiles = format!("tiles = {{ size = [1, 4], stride = [1, 2], {keys} }}");
            blended(layout(&tiles, 1, [1, 6]), |tile, _, _| 6 * tile)
        };
        assert_eq!(row("blend = 'mean'"), [0.0, 0.0, 0.0, 6.0, 6.0, 6.0]);
        assert_eq!(row("blend = 'mean', ignore = 0"), [0.0, 0.0, 3.0, 3.0, 6.0, 6.0]);
        assert_eq!(row("blend = 'linear', ignore = 0"), [0.0, 0.0, 2.0, 4.0, 6.0, 6.0]);
    }

    #[test]
    fn the_bars_are_cropped_before_the_resizing_is_undone() {
        // The frame is halved to the middle row of the canvas, which has the values 8 and 12.
        let letterbox = layout("resize = { method = 'letterbox', size = [3, 2] }", 4, [2, 4]);
        assert_eq!(blended(letterbox, |_, y, x| 8 * y + 4 * x), [8.0, 9.0, 11.0, 12.0].repeat(2));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn tiles_of_one_image_blend_back_into_it(
            frame in [1..20usize, 1..20usize],
            stride in [2..7usize, 2..9usize],
            keys in prop::sample::select(vec!["blend = 'mean'", "blend = 'linear'", "blend = 'linear', ignore = 0"]),
        ) {
            let tiles = format!("tiles = {{ size = [6, 8], stride = {stride:?}, {keys} }}");
            let image: Vec<f32> = iproduct!(0..frame[0], 0..frame[1]).map(|(y, x)| (32 * y + x) as f32).collect();
            prop_assert_eq!(blended(layout(&tiles, 2, frame), |_, y, x| 32 * y + x), image);
        }
    }
}
