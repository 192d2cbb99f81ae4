//! Spares a model the tiles of a frame in which nothing stands out.

use super::Signature;
use super::batch::{Span, Window};
use super::graph::Graph;
use anyhow::{Result, bail, ensure};
use framelake_analysis::image::planes::Planes;
use framelake_analysis::mask::Runs;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A tile's contrast is taken this far beyond it, so that an edge between two tiles counts for both.
const REACH: usize = 4;

/// A card's `skip_empty`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    /// In counts.
    pub contrast: u16,
    #[serde(default = "usual_size")]
    pub size: usize,
    #[serde(default = "usual_stride")]
    pub stride: usize,
}

fn usual_size() -> usize {
    128
}

fn usual_stride() -> usize {
    96
}

impl Skip {
    pub fn check(&self, graph: &Graph, signature: &Signature) -> Result<()> {
        if let Some(operator) = graph.normalises_images() {
            bail!("`skip_empty` does not suit a graph with {operator}, which would give each tile a scale of its own");
        }
        let (Self { size, stride, .. }, multiple) = (*self, signature.multiple);
        ensure!(signature.height.or(signature.width).is_none(), "`skip_empty` needs a graph that takes any size");
        ensure!(16 <= stride && stride < size, "`skip_empty` needs a `stride` of at least 16, and a larger `size`");
        ensure!(
            size % multiple == 0 && stride % multiple == 0,
            "the `size` and `stride` of `skip_empty` are {size} and {stride}, but this graph needs multiples of {multiple}"
        );
        Ok(())
    }

    /// The tiles along one side. Each keeps the pixels to which it gives the most surroundings.
    fn cut(&self, whole: &Span) -> Vec<Span> {
        let size = self.size.min(whole.seen.end);
        let last = whole.seen.end - size;
        let starts = (0..last).step_by(self.stride).chain([last]).collect_vec();
        let middles = starts.iter().tuple_windows().map(|(a, b)| ((a + size + b) / 2).min(whole.kept.end));
        let kept = [0].into_iter().chain(middles).chain([whole.kept.end]).tuple_windows().map(|(from, to)| from..to);
        let spans = starts.iter().zip(kept).map(|(&start, kept)| Span { seen: start..start + size, kept });
        spans.filter(|span| !span.kept.is_empty()).collect()
    }

    /// Gives `run` the tiles with enough contrast, and then each that the mask reaches: the inside of
    /// a large object is flat. Once tiles would cost as much as the `whole` frame, it gives it that.
    pub fn segment(
        &self,
        planes: &Planes<'_>,
        whole: Window,
        mut run: impl FnMut(Vec<Window>) -> Result<Vec<Runs>>,
    ) -> Result<Runs> {
        let (rows, columns) = (self.cut(&whole.rows), self.cut(&whole.columns));
        let window = |&(i, j): &(usize, usize)| Window { rows: rows[i].clone(), columns: columns[j].clone() };
        let around = |span: &Span, whole: &Span| {
            span.kept.start.saturating_sub(REACH)..(span.kept.end + REACH).min(whole.kept.end)
        };
        let stands_out = |&(i, j): &(usize, usize)| {
            planes.contrast(around(&rows[i], &whole.rows), around(&columns[j], &whole.columns)) >= self.contrast
        };
        // The tiles that hold these pixels or those next to them.
        let beside = |spans: &[Span], first: u32, last: u32| {
            let holding = |at: u32| spans.partition_point(|span| span.kept.end <= at as usize).min(spans.len() - 1);
            holding(first.saturating_sub(1))..=holding(last + 1)
        };

        let mut due = iproduct!(0..rows.len(), 0..columns.len()).filter(stands_out).collect_vec();
        let (mut taken, mut found) = (BTreeSet::from_iter(due.clone()), Vec::new());
        while !due.is_empty() {
            if taken.len() * window(&due[0]).pixels() >= whole.pixels() {
                found = run(vec![whole])?;
                break;
            }
            let masks = run(due.iter().map(window).collect())?;
            let pieces = masks.iter().flat_map(|runs| runs.by_row(planes.shape.width));
            let reached =
                pieces.flat_map(|(y, x)| iproduct!(beside(&rows, y, y), beside(&columns, x.start, x.end - 1)));
            due = reached.filter(|&tile| taken.insert(tile)).collect();
            found.extend(masks);
        }
        Ok(found.iter().flat_map(Runs::iter).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_pixel_is_kept_by_one_aligned_tile(length in 1..900usize, power in 4..7u32, stride in 1..5usize, overlap in 1..4usize) {
            let multiple = 2usize.pow(power);
            let skip = Skip { contrast: 0, size: (stride + overlap) * multiple, stride: stride * multiple };
            let padded = length.next_multiple_of(multiple);
            let spans = skip.cut(&Span { seen: 0..padded, kept: 0..length });
            prop_assert!(spans.iter().flat_map(|span| span.kept.clone()).eq(0..length));
            for Span { seen, kept } in spans {
                prop_assert!(seen.start % multiple == 0 && seen.len() == skip.size.min(padded) && seen.end <= padded);
                let margin = overlap * multiple / 2;
                prop_assert!(seen.start == 0 || seen.start + margin <= kept.start);
                prop_assert!(seen.end == padded || kept.end + margin <= seen.end);
            }
        }
    }
}
