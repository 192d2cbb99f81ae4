//! Fits the log-normal and the Rosin-Rammler distributions to a weighted sample of sizes, by maximum likelihood.

use super::sample::Sample;

/// The median and the geometric standard deviation of a log-normal distribution.
pub fn log_normal(sizes: &Sample) -> Option<[f64; 2]> {
    let logarithms = Sample::new(sizes.pairs().map(|(size, weight)| (size.ln(), weight)));
    Some([logarithms.mean()?.exp(), logarithms.spread()?.exp()])
}

/// The size `x` and the exponent `n` of the distribution in which the share above `d` is `exp(-(d / x)^n)`. Returns
/// `None` if the sizes are all but equal.
pub fn rosin_rammler(sizes: &Sample) -> Option<[f64; 2]> {
    let largest = sizes.quantile(1.0)?;
    let total = sizes.total();
    let logarithms: Vec<_> = sizes.pairs().map(|(size, weight)| ((size / largest).ln(), weight / total)).collect();
    let mean: f64 = logarithms.iter().map(|(logarithm, weight)| logarithm * weight).sum();
    // The weighted means of d^n, of d^n ln d and of d^n ln² d.
    let moments = |n: f64| {
        logarithms.iter().fold([0.0; 3], |[a, b, c], &(logarithm, weight)| {
            let term = weight * (n * logarithm).exp();
            [a + term, b + term * logarithm, c + term * logarithm * logarithm]
        })
    };
    // Newton's method finds the root of the likelihood's derivative, which rises with n.
    let mut n = 1.0;
    for _ in 0..50 {
        let [total, first, second] = moments(n);
        let step = (first / total - mean - 1.0 / n) / (second / total - (first / total).powi(2) + 1.0 / (n * n));
        n = (n - step).max(n / 2.0);
        if step.abs() < 1e-9 * n {
            return Some([largest * moments(n)[0].powf(1.0 / n), n]).filter(|_| n < 1000.0);
        }
    }
    None
}

/// The share that a result of [`log_normal`] puts below a size.
pub fn log_normal_cdf([median, spread]: [f64; 2], size: f64) -> f64 {
    let deviations = (size / median).ln() / spread.ln();
    0.5 * puruspe::erfc(-deviations.clamp(-20.0, 20.0) / std::f64::consts::SQRT_2)
}

/// The share that a result of [`rosin_rammler`] puts below a size.
pub fn rosin_rammler_cdf([scale, exponent]: [f64; 2], size: f64) -> f64 {
    1.0 - (-(size / scale).powf(exponent)).exp()
}
