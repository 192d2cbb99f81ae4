//! Descriptive statistics of weighted samples, with bootstrap intervals.

use super::bins::bin_number;
use itertools::Itertools;
use rand::{Rng, SeedableRng};

/// The number of bootstrap resamples behind an interval.
const RESAMPLES: usize = 400;

/// A weighted sample: pairs of a finite value and a weight above 0, sorted by value.
#[derive(Clone)]
pub struct Sample(Vec<(f64, f64)>);

impl Sample {
    /// Collects pairs of a value and a weight. Values with no weight are left out.
    pub fn new(pairs: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let order = |a: &(f64, f64), b: &(f64, f64)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1));
        Self(pairs.into_iter().filter(|pair| pair.1 > 0.0).sorted_unstable_by(order).collect())
    }

    pub fn unweighted(values: impl IntoIterator<Item = f64>) -> Self {
        Self::new(values.into_iter().map(|value| (value, 1.0)))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (f64, f64)> + '_ {
        self.0.iter().copied()
    }

    /// The sum of the weights.
    pub fn total(&self) -> f64 {
        self.0.iter().fold(0.0, |total, pair| total + pair.1)
    }

    /// The smallest value with at least this share of the weight at or below it.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let total = self.total();
        let mut below = 0.0;
        let reached = |pair: &&(f64, f64)| {
            below += pair.1;
            below / total >= share
        };
        self.0.iter().find(reached).map(|pair| pair.0)
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.iter().map(|(value, weight)| value * weight).sum::<f64>() / self.total())
    }

    /// The standard deviation, with no correction for the size of the sample.
    pub fn spread(&self) -> Option<f64> {
        let mean = self.mean()?;
        Some((self.0.iter().map(|(value, weight)| (value - mean).powi(2) * weight).sum::<f64>() / self.total()).sqrt())
    }

    /// The weight in each bin that has any, in order. Bin `n` is from `n * width` to below `(n + 1) * width`.
    pub fn histogram(&self, width: f64) -> Vec<(i64, f64)> {
        let bins = self.0.iter().map(|&(value, weight)| (bin_number(value, width), weight));
        bins.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }).collect()
    }

    /// The 95% percentile bootstrap interval of a statistic. Its seed is fixed, so it is the same every time.
    pub fn interval(&self, statistic: impl Fn(&Self) -> Option<f64>) -> [Option<f64>; 2] {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let size = self.0.len();
        let resample = |_| {
            let mut draws = vec![0.0; size];
            (0..size).for_each(|_| draws[rng.random_range(0..size)] += 1.0);
            let drawn = self.0.iter().zip(draws).filter(|(_, draws)| *draws > 0.0);
            statistic(&Self(drawn.map(|(&(value, weight), draws)| (value, weight * draws)).collect()))
        };
        let estimates = Self::unweighted((0..RESAMPLES).filter(|_| size >= 2).filter_map(resample));
        [0.025, 0.975].map(|share| estimates.quantile(share))
    }
}

/// The middle value, or the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_unstable_by(f64::total_cmp).collect_vec();
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// The direction of the mean unit vector, in degrees.
pub fn mean_angle(degrees: &[f64]) -> Option<f64> {
    let sum = |part: fn(f64) -> f64| degrees.iter().map(|angle| part(angle.to_radians())).sum::<f64>();
    (!degrees.is_empty()).then(|| sum(f64::sin).atan2(sum(f64::cos)).to_degrees())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_whole_weight_is_a_repeated_value(pairs in prop::collection::vec((-9.0..9.0, 0..5usize), 0..20), share in 0.0..=1.0) {
            let weighted = Sample::new(pairs.iter().map(|&(value, times)| (value, times as f64)));
            let repeated = Sample::unweighted(pairs.iter().flat_map(|&(value, times)| vec![value; times]));
            prop_assert_eq!(weighted.quantile(share), repeated.quantile(share));
            prop_assert_eq!(weighted.histogram(2.0), repeated.histogram(2.0));
        }
    }
}
