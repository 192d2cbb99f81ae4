//! Converts between sets of pixels and COCO's polygons, whose corners count from the frame's top left corner.

use super::regions;
use super::runs::Runs;
use anyhow::{Result, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;

/// COCO draws outlines on a grid this many times finer than the pixels.
const UPSAMPLING: i64 = 5;

/// Rasterises the polygon `x y x y ...` as pycocotools does: in each column, the pixels between crossings of the
/// outline.
pub fn fill(coordinates: &[f64], width: u32, height: u32) -> Result<Runs> {
    let (corners, []) = coordinates.as_chunks::<2>() else { anyhow::bail!("a polygon has an x without a y") };
    let reach = f64::from(width.max(height));
    ensure!(coordinates.iter().all(|at| (-reach..=2.0 * reach).contains(at)), "a polygon lies far outside the frame");
    let corners = corners.iter().map(|corner| corner.map(|at| (UPSAMPLING as f64 * at + 0.5) as i64));
    let steps = corners.circular_tuple_windows().flat_map(|(from, to)| line(from, to).tuple_windows());
    let crossing = |(a, b): ([i64; 2], [i64; 2])| {
        let left = a[0].min(b[0]);
        let top = a[1].min(b[1]);
        let passes_a_centre =
            a[0] != b[0] && left % UPSAMPLING == UPSAMPLING / 2 && left / UPSAMPLING < i64::from(width);
        let row = (top + UPSAMPLING / 2).div_euclid(UPSAMPLING).clamp(0, height.into());
        passes_a_centre.then(|| (left / UPSAMPLING) as u32 * height + row as u32)
    };
    let by_column: Runs =
        steps.filter_map(crossing).sorted_unstable().tuples().map(|(start, end)| start..end).collect();
    Runs::from_columns(&by_column, width, height)
}

/// Rasterises a line, with one point for each step along the longer axis. The points are the same from either end.
fn line(a: [i64; 2], b: [i64; 2]) -> impl Iterator<Item = [i64; 2]> {
    let along = usize::from(a[0].abs_diff(b[0]) < a[1].abs_diff(b[1]));
    let across = 1 - along;
    let (from, to) = if a[along] <= b[along] { (a, b) } else { (b, a) };
    let length = to[along] - from[along];
    let slope = (to[across] - from[across]) as f64 / length.max(1) as f64;
    (0..=length).map(move |step| {
        let mut point = [from[along] + step; 2];
        point[across] = (from[across] as f64 + slope * step as f64 + 0.5) as i64;
        point
    })
}

/// A polygon for each piece, along the pixels' edges, which [`fill`] turns back into the same pixels. A hole is
/// joined to the outside by a line that is passed both ways.
pub fn outlines(runs: &Runs, width: u32) -> Vec<Vec<u32>> {
    let outline = |piece: Runs| {
        let loops = loops(&piece, width);
        let mut corners = loops[0].clone();
        for hole in &loops[1..] {
            corners.push(loops[0][0]);
            corners.extend(hole.iter().chain([&hole[0]]));
        }
        corners.into_flattened()
    };
    regions::connected(runs, width).into_iter().map(outline).collect()
}

/// The closed paths around a set, with the outermost first.
fn loops(runs: &Runs, width: u32) -> Vec<Vec<[u32; 2]>> {
    // Only upright edges are listed. On each line between rows, their ends pair off from the left.
    let mut ends = BTreeMap::<(u32, u32), u32>::new();
    for (row, columns) in runs.by_row(width) {
        for x in [columns.start, columns.end] {
            let top = ends.remove(&(row, x)).unwrap_or(row);
            ends.extend([((top, x), row + 1), ((row + 1, x), top)]);
        }
    }
    let pairs = ends.keys().tuples().flat_map(|(&left, &right)| [(left, right), (right, left)]);
    let beside = pairs.collect::<BTreeMap<_, _>>();
    let mut loops = Vec::new();
    while let Some(mut at) = ends.keys().next().copied() {
        let mut corners = Vec::new();
        while let Some(other) = ends.remove(&at).map(|y| (y, at.1)) {
            ends.remove(&other);
            corners.extend([at, other].map(|(y, x)| [x, y]));
            at = beside[&other];
        }
        loops.push(corners);
    }
    loops
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mask::runs::tests::{dense_masks, runs_of};
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn outlines_fill_to_the_same_pixels((width, height, dense) in dense_masks()) {
            let runs = runs_of(&dense);
            let filled = outlines(&runs, width).into_iter().flat_map(|polygon| {
                let coordinates = polygon.into_iter().map(f64::from).collect_vec();
                fill(&coordinates, width, height).unwrap().iter().collect_vec()
            });
            prop_assert_eq!(filled.collect::<Runs>(), runs);
        }
    }
}
