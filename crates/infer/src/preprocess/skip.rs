//! The model option `skip_empty`: finds the tiles of a frame that have enough contrast, so that the graph runs only on
//! those.

use super::window::{Span, Window};
use crate::Signature;
use crate::card::Skip;
use crate::graph::Graph;
use anyhow::{Result, bail, ensure};
use framelake_analysis::image::Image;
use framelake_analysis::mask::Runs;
use itertools::{Itertools, iproduct};
use std::collections::BTreeSet;

/// A tile's contrast is measured this many pixels beyond it, so that an edge between two tiles counts for both.
const CONTRAST_MARGIN: usize = 4;

impl Skip {
    /// Refuses a graph that cannot run on these tiles, or would give other results on them than on a whole frame.
    pub fn check(&self, graph: &Graph, signature: &Signature) -> Result<()> {
        if let Some(operator) = graph.normalises_images() {
            bail!("`skip_empty` does not suit a graph with {operator}, which would give each tile a scale of its own");
        }
        let Self { size, stride, .. } = *self;
        let multiple = signature.multiple;
        ensure!(signature.height.or(signature.width).is_none(), "`skip_empty` needs a graph that takes any size");
        ensure!(16 <= stride && stride < size, "`skip_empty` needs a `stride` of at least 16, and a larger `size`");
        ensure!(
            size % multiple == 0 && stride % multiple == 0,
            "the `size` and `stride` of `skip_empty` are {size} and {stride}, but this graph needs multiples of {multiple}"
        );
        Ok(())
    }

    /// The tiles along one axis. Each keeps the pixels to which it gives the most context.
    fn spans(&self, whole: &Span) -> Vec<Span> {
        let size = self.size.min(whole.seen.end);
        let last = whole.seen.end - size;
        let starts = (0..last).step_by(self.stride).chain([last]).collect_vec();
        let middles = starts.iter().tuple_windows().map(|(a, b)| ((a + size + b) / 2).min(whole.kept.end));
        let kept = [0].into_iter().chain(middles).chain([whole.kept.end]).tuple_windows().map(|(from, to)| from..to);
        let spans = starts.iter().zip(kept).map(|(&start, kept)| Span { seen: start..start + size, kept });
        spans.filter(|span| !span.kept.is_empty()).collect()
    }

    /// Starts the search of a frame, with the tiles that have enough contrast as its first round.
    pub fn search(&self, image: &Image, whole: Window) -> TileSearch {
        let rows = self.spans(&whole.rows);
        let columns = self.spans(&whole.columns);
        let around = |span: &Span, whole: &Span| {
            span.kept.start.saturating_sub(CONTRAST_MARGIN)..(span.kept.end + CONTRAST_MARGIN).min(whole.kept.end)
        };
        let has_contrast = |&(i, j): &(usize, usize)| {
            image.contrast(around(&rows[i], &whole.rows), around(&columns[j], &whole.columns)) >= self.contrast
        };
        let pending = iproduct!(0..rows.len(), 0..columns.len()).filter(has_contrast).collect_vec();
        TileSearch { visited: pending.iter().copied().collect(), pending, rows, columns, whole, found: Vec::new() }
    }
}

/// A flood fill over a frame's tiles, in rounds. It starts with the tiles that have contrast, and goes on to each tile
/// that the mask reaches, since the inside of a large object is flat. Once the tiles would cost as much as the whole
/// frame, it asks for the whole frame.
pub struct TileSearch {
    whole: Window,
    rows: Vec<Span>,
    columns: Vec<Span>,
    /// The tiles of the next round, by their row and column.
    pending: Vec<(usize, usize)>,
    /// The tiles of all rounds, the next included.
    visited: BTreeSet<(usize, usize)>,
    /// The masks of the windows that have run.
    found: Vec<Runs>,
}

impl TileSearch {
    /// Whether the tiles so far have as many pixels as the whole frame.
    fn takes_whole(&self) -> bool {
        self.visited.len() * self.rows[0].seen.len() * self.columns[0].seen.len() >= self.whole.pixels()
    }

    /// The windows of the next round, which have one size. With none, the search is over.
    pub fn windows(&self) -> Vec<Window> {
        let window = |&(i, j): &(usize, usize)| Window { rows: self.rows[i].clone(), columns: self.columns[j].clone() };
        match self.pending[..] {
            [_, ..] if self.takes_whole() => vec![self.whole.clone()],
            _ => self.pending.iter().map(window).collect(),
        }
    }

    /// Takes the masks of the last [`Self::windows`], in the frame's pixels, and works out the next round.
    pub fn record(&mut self, masks: Vec<Runs>) {
        if self.takes_whole() {
            self.found = masks;
            self.pending.clear();
            return;
        }
        // `beside` gives the tiles along an axis that hold the pixels `first..=last`, or those next to them.
        let beside = |spans: &[Span], first: u32, last: u32| {
            let holding = |at: u32| spans.partition_point(|span| span.kept.end <= at as usize).min(spans.len() - 1);
            holding(first.saturating_sub(1))..=holding(last + 1)
        };
        let pieces = masks.iter().flat_map(|runs| runs.by_row(self.whole.columns.kept.end as u32));
        let reached =
            pieces.flat_map(|(y, x)| iproduct!(beside(&self.rows, y, y), beside(&self.columns, x.start, x.end - 1)));
        self.pending = reached.filter(|&tile| self.visited.insert(tile)).collect();
        self.found.extend(masks);
    }

    /// The union of all recorded masks.
    pub fn into_runs(self) -> Runs {
        self.found.iter().flat_map(Runs::iter).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use framelake_analysis::image::Shape;
    use proptest::prelude::*;
    use std::ops::Range;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_pixel_is_kept_by_one_aligned_tile(length in 1..900usize, power in 4..7u32, stride in 1..5usize, overlap in 1..4usize) {
            let multiple = 2usize.pow(power);
            let skip = Skip { contrast: 0, size: (stride + overlap) * multiple, stride: stride * multiple };
            let padded = length.next_multiple_of(multiple);
            let spans = skip.spans(&Span { seen: 0..padded, kept: 0..length });
            prop_assert!(spans.iter().flat_map(|span| span.kept.clone()).eq(0..length));
            for Span { seen, kept } in spans {
                prop_assert!(seen.start % multiple == 0 && seen.len() == skip.size.min(padded) && seen.end <= padded);
                let margin = overlap * multiple / 2;
                prop_assert!(seen.start == 0 || seen.start + margin <= kept.start);
                prop_assert!(seen.end == padded || kept.end + margin <= seen.end);
            }
        }
    }

    const SIDE: usize = 256;

    /// Searches a bright frame with one dark rectangle, for a model that finds exactly the dark pixels. Returns the
    /// windows that were run, after checking that the mask is the rectangle.
    fn search(rows: Range<usize>, columns: Range<usize>) -> Vec<Window> {
        let is_dark = |&(y, x): &(usize, usize)| rows.contains(&y) && columns.contains(&x);
        let mask = |window: &Window| -> Runs {
            let dark = iproduct!(window.rows.kept.clone(), window.columns.kept.clone()).filter(is_dark);
            dark.map(|(y, x)| (y * SIDE + x) as u32).map(|at| at..at + 1).collect()
        };
        let samples = iproduct!(0..SIDE, 0..SIDE).map(|pixel| if is_dark(&pixel) { 0 } else { 200 }).collect_vec();
        let shape = Shape::new(SIDE as u32, SIDE as u32, 1, 16).unwrap();
        let image = Image { shape, samples };
        let whole = Window::whole([SIDE; 2], [SIDE; 2]);
        let mut search = Skip { contrast: 20, size: 32, stride: 16 }.search(&image, whole.clone());
        let mut all = Vec::new();
        while let windows = search.windows()
            && !windows.is_empty()
        {
            search.record(windows.iter().map(mask).collect());
            all.extend(windows);
        }
        assert_eq!(search.into_runs(), mask(&whole));
        all
    }

    #[test]
    fn a_flat_frame_runs_no_tile_and_a_small_object_runs_one() {
        assert!(search(0..0, 0..0).is_empty());
        let windows = search(46..50, 110..114);
        let seen = windows.into_iter().map(|window| [window.rows.seen, window.columns.seen]).collect_vec();
        assert_eq!(seen, [[32..64, 96..128]]);
    }

    #[test]
    fn the_flat_inside_of_an_object_is_reached_from_its_edge() {
        let windows = search(48..112, 48..112);
        assert_eq!(windows.iter().map(Window::size).collect_vec(), [[32; 2]; 25]);
    }

    #[test]
    fn the_whole_frame_is_run_once_tiles_would_cost_as_much() {
        assert_eq!(search(48..192, 48..192).last().unwrap().size(), [SIDE; 2]);
    }
}
