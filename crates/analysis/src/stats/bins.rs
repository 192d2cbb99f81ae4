//! The bins of a histogram, of a round width on a linear or a logarithmic axis.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

const MIN_BINS: f64 = 6.0;
const MAX_BINS: f64 = 40.0;

/// The number of the bin from `n * width` to below `(n + 1) * width` that holds a position.
pub(super) fn bin_number(position: f64, width: f64) -> i64 {
    // 0.3 / 0.1 is just below 3.
    (position / width + 1e-9).floor() as i64
}

/// The bins with the numbers from `first` to `last`. On a logarithmic axis, `width` is in decades.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bins {
    pub is_log: bool,
    pub width: f64,
    pub first: i64,
    pub last: i64,
}

impl Bins {
    /// Bins that cover all positive `values`, or `None` if there are none. `sample_size` is the number of values in a
    /// typical one of the histograms that share the bins, whose square root sets how many there are.
    pub fn covering(values: impl IntoIterator<Item = f64>, sample_size: usize, is_log: bool) -> Option<Self> {
        let positions = values.into_iter().filter_map(|value| position(value, is_log));
        let (low, high) = positions.minmax().into_option()?;
        let wanted = (1.5 * (sample_size as f64).sqrt()).clamp(MIN_BINS, MAX_BINS);
        let min_width = ((high - low) / wanted).max(if is_log { 1e-3 } else { high / 1000.0 });
        let exponent = min_width.log10().floor() as i32;
        // Dividing gives 0.025 where multiplying by 0.01 would give a neighbour of it.
        let round = |step: f64| if exponent < 0 { step / 10f64.powi(-exponent) } else { step * 10f64.powi(exponent) };
        let width =
            [1.0, 2.0, 2.5, 5.0].map(round).into_iter().find(|&width| width >= min_width).unwrap_or(round(10.0));
        Some(Self { is_log, width, first: bin_number(low, width), last: bin_number(high, width) })
    }

    pub fn count(&self) -> usize {
        (self.last - self.first + 1) as usize
    }

    /// The index of the bin that holds `value`, if one does.
    pub fn index(&self, value: f64) -> Option<usize> {
        let number = bin_number(position(value, self.is_log)?, self.width);
        (self.first..=self.last).contains(&number).then(|| number.abs_diff(self.first) as usize)
    }

    /// The bins' edges, which are one more than the bins.
    pub fn edges(&self) -> impl Iterator<Item = f64> {
        let Self { is_log, width, first, last } = *self;
        (first..=last + 1)
            .map(move |number| number as f64 * width)
            .map(move |at| if is_log { 10f64.powf(at) } else { at })
    }
}

/// Where a positive value lies on the axis.
fn position(value: f64, is_log: bool) -> Option<f64> {
    (value > 0.0).then(|| if is_log { value.log10() } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_value_lies_between_its_bins_edges(
            exponents in prop::collection::vec(-6.0..6.0, 1..60),
            is_log in any::<bool>(),
        ) {
            let values = exponents.iter().map(|&exponent| 10f64.powf(exponent)).collect_vec();
            let bins = Bins::covering(values.clone(), values.len(), is_log).unwrap();
            let edges = bins.edges().collect_vec();
            prop_assert!(bins.count() <= MAX_BINS as usize + 1);
            for value in values {
                let index = bins.index(value).unwrap();
                prop_assert!(edges[index] <= value * (1.0 + 1e-6) && value < edges[index + 1]);
            }
        }
    }
}
