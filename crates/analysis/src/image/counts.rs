//! Statistics of a frame's counts (its raw integer samples), whatever their layout in memory.

use super::shape::Shape;
use super::simd;

/// A frame whose samples can be read in order.
pub trait Counts {
    fn shape(&self) -> Shape;

    /// All samples: rows from the top, channels interleaved.
    fn counts(&self) -> impl Iterator<Item = u16>;

    fn min_max(&self) -> (u16, u16) {
        simd::vectorised(
            #[inline(always)]
            || self.counts().fold(NO_EXTREMES, widen),
        )
    }

    fn sum(&self) -> u64 {
        self.counts().map(u64::from).sum()
    }
}

/// The minimum and the maximum of no counts, from which a fold with [`widen`] starts.
pub(super) const NO_EXTREMES: (u16, u16) = (u16::MAX, 0);

/// Extends a minimum and a maximum to include `count`.
#[inline(always)]
pub(super) fn widen((min, max): (u16, u16), count: u16) -> (u16, u16) {
    (min.min(count), max.max(count))
}
