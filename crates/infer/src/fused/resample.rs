//! Linear maps along one axis of a tensor, as ONNX nodes. Padding, cropping, tiling, resizing and blending are all such
//! maps.
//!
//! The nodes use the same weights as the steps on the host, and only operators that every provider runs alike.

use crate::graph::builder::Builder;
use framelake_analysis::image::resize::weights;
use itertools::Itertools;

/// A sparse matrix: for each new position, its source positions with their weights. A position with no source is 0.
pub type Taps = Vec<Vec<(usize, f32)>>;

/// The taps that copy each position from one source.
pub fn selecting(sources: impl Iterator<Item = Option<usize>>) -> Taps {
    sources.map(|source| source.map(|source| (source, 1.0)).into_iter().collect()).collect()
}

/// The taps of a bilinear resize from one length to another.
pub fn resizing(from: usize, to: usize, antialias: bool) -> Taps {
    let taps =
        |(first, weights): (usize, Vec<f32>)| (first..).zip(weights).filter(|&(_, weight)| weight > 0.0).collect();
    weights(from, to, antialias).into_iter().map(taps).collect()
}

/// Maps the rows and then the columns of an NCHW tensor whose planes have this size.
pub fn resample(nodes: &mut Builder, value: &str, size: [usize; 2], taps: [Taps; 2]) -> String {
    let rows = along(nodes, value, 0, size[0], &taps[0]);
    along(nodes, &rows, 1, size[1], &taps[1])
}

/// Maps one axis of `length` pixels, as a weighted sum of gathers. `axis` is 0 for the rows and 1 for the columns.
fn along(nodes: &mut Builder, value: &str, axis: usize, length: usize, taps: &Taps) -> String {
    if *taps == selecting((0..length).map(Some)) {
        return value.into();
    }
    let mut sum: Option<String> = None;
    for tap in 0..taps.iter().map(Vec::len).max().unwrap_or(0) {
        // A position with fewer taps takes its first source again, with no weight, so no other pixel's NaN reaches it.
        let spare = |own: &[(usize, f32)]| (own.first().map_or(0, |first| first.0), 0.0);
        let (sources, weights): (Vec<_>, Vec<_>) =
            taps.iter().map(|own| own.get(tap).copied().unwrap_or(spare(own))).unzip();
        let mut term = nodes.gather(value, 2 + axis as i64, sources.into_iter());
        if weights.iter().any(|&weight| weight != 1.0) {
            let weights = nodes.constant(&weights, &[taps.len(), 1][..2 - axis]);
            term = nodes.op("Mul", &[&term, &weights]);
        }
        sum = Some(sum.map(|sum| nodes.op("Add", &[&sum, &term])).unwrap_or(term));
    }
    sum.into_iter().exactly_one().expect("some position has a source")
}

/// Reverses the rows, the columns or both of an NCHW tensor whose planes have this size.
pub fn reverse(nodes: &mut Builder, value: &str, size: [usize; 2], axes: [bool; 2]) -> String {
    let order = |axis: usize| (0..size[axis]).map(move |at| Some(if axes[axis] { size[axis] - 1 - at } else { at }));
    resample(nodes, value, size, [0, 1].map(|axis| selecting(order(axis))))
}
