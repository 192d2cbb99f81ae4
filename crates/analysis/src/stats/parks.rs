//! Fits Parks' distribution of fragment sizes: with x = β d for a diameter d, the number density is x K0(x).

use itertools::Itertools;
use puruspe::{Kn, gammq};
use rand::Rng;
use rand_distr::Exp1;
use serde::{Deserialize, Serialize};

/// The fewest sizes that are fitted.
const MIN_SIZES: usize = 10;
/// The Bessel functions underflow beyond this argument.
const MAX_BESSEL_ARGUMENT: f64 = 500.0;

/// A fitted distribution, and how well it fits.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Fit {
    /// The distribution's one parameter, in the inverse of the sizes' unit.
    pub beta: f64,
    /// The standard error of `beta`, from the curvature of the likelihood.
    pub beta_error: f64,
    /// The size below which fragments were left out of the fit.
    pub smallest: f64,
    /// How many sizes reach `smallest`.
    pub fitted: i64,
    /// The largest difference between the fitted and the observed cumulative shares.
    pub ks_distance: f64,
    /// The p-value of Pearson's test, over bins that the fit fills equally. `None` with fewer than 20 sizes.
    pub p_value: Option<f64>,
}

/// The share of all fragments that are larger than `x`.
pub fn survival(x: f64) -> f64 {
    match x {
        ..=0.0 => 1.0,
        MAX_BESSEL_ARGUMENT.. => 0.0,
        _ => x * Kn(1, x),
    }
}

/// Draws a size from the distribution that has a mean of 1.
pub fn sample(rng: &mut impl Rng) -> f64 {
    // The density x K0(x) is that of twice the geometric mean of two exponential variables. Its mean is pi / 2.
    2.0 * (rng.sample::<f64, _>(Exp1) * rng.sample::<f64, _>(Exp1)).sqrt() / std::f64::consts::FRAC_PI_2
}

/// The ratio of the modified Bessel functions K1 and K0, with its asymptote where they underflow.
fn k1_over_k0(x: f64) -> f64 {
    if x < MAX_BESSEL_ARGUMENT { Kn(1, x) / Kn(0, x) } else { 1.0 + 0.5 / x }
}

/// Fits the sizes from `smallest` up by maximum likelihood, as a truncated sample. Returns `None` if they are too few,
/// or the likelihood has no maximum in range.
pub fn fit(diameters: impl IntoIterator<Item = f64>, smallest: f64) -> Option<Fit> {
    let sizes = diameters.into_iter().filter(|&d| d >= smallest && d > 0.0).sorted_by(f64::total_cmp).collect_vec();
    if sizes.len() < MIN_SIZES {
        return None;
    }
    let count = sizes.len() as f64;
    // The derivative of the log-likelihood, which falls as beta grows.
    let slope = |beta: f64| {
        let unseen = if smallest > 0.0 { smallest / k1_over_k0(beta * smallest) } else { 0.0 };
        sizes.iter().map(|d| 2.0 / beta - d * k1_over_k0(beta * d)).sum::<f64>() + count * unseen
    };
    let mean = sizes.iter().sum::<f64>() / count;
    let mut low = 0.1 / mean;
    let mut high = 0.5 * MAX_BESSEL_ARGUMENT / mean;
    if slope(high) > 0.0 {
        return None;
    }
    for _ in 0..30 {
        let middle = (low * high).sqrt();
        if slope(middle) > 0.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    let beta = (low * high).sqrt();
    let information = (slope(0.99 * beta) - slope(1.01 * beta)) / (0.02 * beta);
    let shares = sizes.iter().map(|d| 1.0 - survival(beta * d) / survival(beta * smallest)).collect_vec();
    let distance = |(rank, share): (usize, &f64)| (share - rank as f64 / count).max((rank + 1) as f64 / count - share);
    Some(Fit {
        beta,
        beta_error: information.sqrt().recip(),
        smallest,
        fitted: sizes.len() as i64,
        ks_distance: shares.iter().enumerate().map(distance).fold(0.0, f64::max),
        p_value: pearson_p_value(&shares),
    })
}

/// Pearson's chi-squared test of whether `shares`, the sizes' fitted cumulative probabilities, are uniform.
fn pearson_p_value(shares: &[f64]) -> Option<f64> {
    let bins = (shares.len() / 5).min(10);
    let mut counts = vec![0.0; bins];
    shares.iter().for_each(|share| counts[((share * bins as f64) as usize).min(bins - 1)] += 1.0);
    let expected = shares.len() as f64 / bins as f64;
    let statistic: f64 = counts.iter().map(|count| (count - expected) * (count - expected) / expected).sum();
    // The total and the fitted parameter each take one degree of freedom.
    (bins >= 4).then(|| gammq((bins - 2) as f64 / 2.0, statistic / 2.0))
}

impl Fit {
    /// How many fragments the fit expects between two sizes.
    pub fn expected(&self, low: f64, high: f64) -> f64 {
        self.fitted as f64 * (survival(self.beta * low) - survival(self.beta * high))
            / survival(self.beta * self.smallest)
    }
}
