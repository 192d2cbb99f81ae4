//! A run-length encoded set of pixels, as ranges of their row-major offsets.

use anyhow::{Result, ensure};
use itertools::Itertools;
use std::ops::Range;

/// The most runs that are read for one mask. Pure noise in 8,000 by 6,000 pixels has 12 million.
const MAX_RUNS: u64 = 1 << 24;

/// Refuses a mask with so many runs that reading it could exhaust memory.
pub(super) fn check_count(runs: u64) -> Result<()> {
    ensure!(runs <= MAX_RUNS, "the mask has {runs} runs or more, and the limit is {MAX_RUNS}");
    Ok(())
}

/// A set of pixels. The ranges are sorted and never empty or touching, so equal sets compare equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Runs(Vec<Range<u32>>);

impl Runs {
    /// Adds a range that starts no earlier than the last one did.
    pub fn push(&mut self, run: Range<u32>) {
        match self.0.last_mut() {
            _ if run.is_empty() => {}
            Some(last) if run.start <= last.end => last.end = last.end.max(run.end),
            _ => self.0.push(run),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u32>> + '_ {
        self.0.iter().cloned()
    }

    pub fn area(&self) -> u32 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    /// The pixels in both sets. The time grows with the runs of `few`, and only logarithmically with those of `self`.
    pub fn intersection(&self, few: &Self) -> Self {
        self.overlaps(few).collect()
    }

    /// The area of the [`Self::intersection`].
    pub fn shared_area(&self, few: &Self) -> u32 {
        self.overlaps(few).map(|run| run.end - run.start).sum()
    }

    fn overlaps<'a>(&'a self, few: &'a Self) -> impl Iterator<Item = Range<u32>> + 'a {
        few.iter().flat_map(|run| {
            let later = &self.0[self.0.partition_point(|own| own.end <= run.start)..];
            let near = later.iter().take_while(move |own| own.start < run.end);
            near.map(move |own| own.start.max(run.start)..own.end.min(run.end))
        })
    }

    /// Reads alternating lengths of background and foreground, which must cover all `pixels`.
    pub fn from_counts(counts: impl IntoIterator<Item = i64>, pixels: u32) -> Result<Self> {
        let mut runs = Self::default();
        let mut at = 0;
        for (i, count) in counts.into_iter().enumerate() {
            ensure!(count >= 0, "a run has the negative length {count}");
            ensure!(count <= (pixels - at).into(), "the runs cover more than the mask's {pixels} pixels");
            let end = at + count as u32;
            if i % 2 == 1 {
                runs.push(at..end);
            }
            at = end;
        }
        ensure!(at == pixels, "the runs cover {at} of the mask's {pixels} pixels");
        Ok(runs)
    }

    /// Alternating lengths of background and foreground, background first, that sum to `pixels`.
    pub fn counts(&self, pixels: u32) -> impl Iterator<Item = u32> + '_ {
        let tail = self.0.last().is_none_or(|last| last.end < pixels).then_some(pixels);
        [0].into_iter().chain(self.edges()).chain(tail).tuple_windows().map(|(from, to)| to - from)
    }

    /// The offsets at which a run starts or ends, in order.
    fn edges(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|run| [run.start, run.end])
    }

    /// The pixels for which `keep(in self, in other)` holds. `keep(false, false)` must be false.
    pub fn combine(&self, other: &Self, keep: fn(bool, bool) -> bool) -> Self {
        let edges = self.edges().map(|at| (at, 0)).merge(other.edges().map(|at| (at, 1)));
        let mut inside = [false; 2];
        let mut result = Self::default();
        let mut from = 0;
        for (at, side) in edges {
            if keep(inside[0], inside[1]) {
                result.push(from..at);
            }
            inside[side] = !inside[side];
            from = at;
        }
        result
    }

    /// The runs cut at the ends of rows, as a row number and a range of columns.
    pub fn by_row(&self, width: u32) -> impl Iterator<Item = (u32, Range<u32>)> + '_ {
        self.iter().flat_map(move |run| {
            (run.start / width..=(run.end - 1) / width).map(move |y| {
                let first = y * width;
                (y, run.start.max(first) - first..run.end.min(first + width) - first)
            })
        })
    }

    /// Returns this set with its pixels numbered column by column.
    pub fn transposed(&self, width: u32, height: u32) -> Self {
        self.changes(width).as_vertical_runs(width, height)
    }

    /// Converts a set whose pixels are numbered column by column. This can fail, since a few long columns can make very
    /// many runs in the rows.
    pub fn from_columns(columns: &Self, width: u32, height: u32) -> Result<Self> {
        let changes = columns.changes(height);
        check_count(u64::from(changes.area()) / 2)?;
        Ok(changes.as_vertical_runs(height, width))
    }

    /// The pixels that differ from the one above, where a vertical run starts or ends.
    fn changes(&self, width: u32) -> Self {
        let moved_down = Self(self.iter().map(|run| run.start + width..run.end + width).collect());
        self.combine(&moved_down, |a, b| a != b)
    }

    /// Pairs off the result of [`Self::changes`] into runs of column-major offsets.
    fn as_vertical_runs(&self, width: u32, height: u32) -> Self {
        let edges = self.iter().flatten().map(|at| at % width * height + at / width);
        edges.sorted_unstable().tuples().map(|(start, end)| start..end).collect()
    }

    /// Sets this set's pixels in a dense image.
    pub fn paint<T: Copy>(&self, pixels: &mut [T], value: T) {
        for run in self.iter() {
            pixels[run.start as usize..run.end as usize].fill(value);
        }
    }
}

/// The union of ranges in any order.
impl FromIterator<Range<u32>> for Runs {
    fn from_iter<I: IntoIterator<Item = Range<u32>>>(ranges: I) -> Self {
        let mut runs = Self::default();
        for run in ranges.into_iter().sorted_unstable_by_key(|run| run.start) {
            runs.push(run);
        }
        runs
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    pub fn runs_of(dense: &[bool]) -> Runs {
        (0..dense.len() as u32).filter(|&i| dense[i as usize]).map(|i| i..i + 1).collect()
    }

    /// A width, a height and the pixels.
    pub fn dense_masks() -> impl Strategy<Value = (u32, u32, Vec<bool>)> {
        (1..12u32, 1..12u32, 0.0..=1.0).prop_flat_map(|(width, height, share)| {
            (Just(width), Just(height), prop::collection::vec(prop::bool::weighted(share), (width * height) as usize))
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn combining_runs_equals_combining_pixels(pairs in prop::collection::vec(any::<(bool, bool)>(), 0..60)) {
            let (a, b): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            for keep in [|a, b| a && b, |a, b| a || b, |a, b: bool| a && !b] {
                let expected: Vec<bool> = pairs.iter().map(|&(a, b)| keep(a, b)).collect();
                prop_assert_eq!(runs_of(&a).combine(&runs_of(&b), keep), runs_of(&expected));
            }
        }

        #[test]
        fn transposing_runs_equals_transposing_pixels((width, height, dense) in dense_masks()) {
            let expected: Vec<bool> = (0..width * height).map(|i| dense[(i % height * width + i / height) as usize]).collect();
            prop_assert_eq!(runs_of(&dense).transposed(width, height), runs_of(&expected));
        }

        #[test]
        fn counts_give_the_runs_back((width, height, dense) in dense_masks()) {
            let runs = runs_of(&dense);
            let counts = runs.counts(width * height).map(i64::from);
            prop_assert_eq!(&Runs::from_counts(counts, width * height).unwrap(), &runs);
        }
    }

    #[test]
    fn counts_of_zero_leave_no_trace() {
        assert_eq!(
            Runs::from_counts([2, 0, 0, 0, 1, 2, 0, 1], 6).unwrap(),
            runs_of(&[false, false, false, true, true, true])
        );
    }
}
