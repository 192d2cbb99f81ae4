//! Averages probabilities on the host: over TTA transforms, overlapping tiles and ensemble members.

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
        sum.iter_mut().flatten().for_each(|value| *value *= weight);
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

/// Turns a sum of tiles into probabilities at the frame's size: divides by the tiles' weights, crops the padding and
/// the letterbox's bars, and undoes the resizing.
pub fn in_frame(card: &Card, layout: &Layout, sum: Planes) -> Planes {
    let Placement { size, offset: [top, left], .. } = layout.placement;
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
