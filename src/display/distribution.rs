//! The distribution of one group of fragments: its main figures, its fits, and its sums in each bin.

use super::fragments::{Fragment, Quantity};
use super::json::short;
use framelake_analysis::measure::{MIN_FITTED, sphere};
use framelake_analysis::stats::{Bins, Sample, parks, size_fits};
use itertools::Itertools;
use serde::Serialize;

/// The volume that Parks' fit expects in a bin is integrated in this many steps.
const STEPS: u32 = 8;

/// What all groups of a comparison share.
#[derive(Serialize)]
pub struct Axes {
    pub size: Quantity,
    pub speed: Quantity,
    /// The linear bins, then the logarithmic ones. There are none without any value.
    pub size_bins: Vec<Bins>,
    pub speed_bins: Vec<Bins>,
    /// Parks' distribution is fitted from this size up.
    pub smallest: f64,
}

/// The front end's `Distribution`. Each pair is by number, then by volume.
#[derive(Serialize)]
pub struct Distribution {
    fragments: usize,
    volume: f64,
    medians: [Option<f64>; 2],
    mean_speed: Option<f64>,
    parks: Option<parks::Fit>,
    log_normal: [Option<[f64; 2]>; 2],
    rosin_rammler: [Option<[f64; 2]>; 2],
    /// One histogram for each of the axes' bins.
    sizes: Vec<Histogram>,
    speeds: Vec<Histogram>,
}

/// The sums in each bin. The squares of the volumes give the sampling error of a share by volume.
#[derive(Serialize)]
struct Histogram {
    count: Vec<u32>,
    volume: Vec<f64>,
    volume_squared: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fits: Option<FitCurves>,
}

/// The share that each fit puts below each edge of the bins, by number and by volume.
#[derive(Serialize)]
struct FitCurves {
    parks: [Option<Curve>; 2],
    log_normal: [Option<Curve>; 2],
    rosin_rammler: [Option<Curve>; 2],
}

/// A value for each edge, or `None` outside the fitted range.
type Curve = Vec<Option<f64>>;

impl Distribution {
    pub fn new(fragments: &[&Fragment], axes: &Axes) -> Self {
        let sized = fragments.iter().filter_map(|fragment| Some((fragment.value(axes.size)?, fragment.volume())));
        let by_volume = Sample::new(sized);
        let by_number = Sample::unweighted(by_volume.pairs().map(|(size, _)| size));
        let samples = [&by_number, &by_volume];
        let is_fitted = fragments.len() >= MIN_FITTED;
        let parks = parks::fit(by_number.pairs().map(|(size, _)| size), axes.smallest);
        let log_normal = samples.map(|sample| size_fits::log_normal(sample).filter(|_| is_fitted));
        let rosin_rammler = samples.map(|sample| size_fits::rosin_rammler(sample).filter(|_| is_fitted));
        let with_fits = |bins: &Bins| {
            let curve = |fit: Option<[f64; 2]>, cdf: fn([f64; 2], f64) -> f64| {
                fit.map(|fit| bins.edges().map(|edge| Some(rounded_share(cdf(fit, edge)))).collect())
            };
            let fits = FitCurves {
                parks: parks.map_or([None, None], |fit| parks_curves(&fit, bins, &by_volume).map(Some)),
                log_normal: log_normal.map(|fit| curve(fit, size_fits::log_normal_cdf)),
                rosin_rammler: rosin_rammler.map(|fit| curve(fit, size_fits::rosin_rammler_cdf)),
            };
            Histogram { fits: Some(fits), ..Histogram::new(fragments, axes.size, bins) }
        };
        Self {
            fragments: fragments.len(),
            volume: by_volume.total(),
            medians: samples.map(|sample| sample.quantile(0.5)),
            mean_speed: Sample::unweighted(fragments.iter().filter_map(|fragment| fragment.value(axes.speed))).mean(),
            parks,
            log_normal,
            rosin_rammler,
            sizes: axes.size_bins.iter().map(with_fits).collect(),
            speeds: axes.speed_bins.iter().map(|bins| Histogram::new(fragments, axes.speed, bins)).collect(),
        }
    }
}

impl Histogram {
    fn new(fragments: &[&Fragment], quantity: Quantity, bins: &Bins) -> Self {
        let mut count = vec![0; bins.count()];
        let mut volume = vec![0.0; bins.count()];
        let mut volume_squared = vec![0.0; bins.count()];
        for fragment in fragments {
            if let Some(index) = fragment.value(quantity).and_then(|value| bins.index(value)) {
                count[index] += 1;
                volume[index] += fragment.volume();
                volume_squared[index] += fragment.volume().powi(2);
            }
        }
        volume.iter_mut().chain(&mut volume_squared).for_each(|sum| *sum = short(*sum));
        Self { count, volume, volume_squared, fits: None }
    }
}

fn rounded_share(share: f64) -> f64 {
    (1e6 * share).round() / 1e6
}

/// The cumulative shares under Parks' fit, by number and by volume. What lies below the fitted range counts as it was
/// measured. `measured` has each fragment's size and volume.
fn parks_curves(fit: &parks::Fit, bins: &Bins, measured: &Sample) -> [Curve; 2] {
    let total_count = measured.pairs().count() as f64;
    let total_volume = measured.total();
    let shape_factor = total_volume / measured.pairs().map(|(size, _)| sphere(size)).sum::<f64>();
    let mut count = total_count - fit.fitted as f64;
    let mut volume: f64 = measured.pairs().take_while(|&(size, _)| size < fit.smallest).map(|(_, own)| own).sum();
    let mut reached = fit.smallest;
    let shares = |edge: f64| {
        if edge < fit.smallest {
            return (None, None);
        }
        let from = std::mem::replace(&mut reached, edge);
        let bounds = (0..=STEPS).map(|step| from + (edge - from) * f64::from(step) / f64::from(STEPS));
        for (low, high) in bounds.tuple_windows() {
            let expected = fit.expected(low, high);
            count += expected;
            volume += expected * shape_factor * sphere((low + high) / 2.0);
        }
        (Some(rounded_share(count / total_count)), Some(rounded_share(volume / total_volume)))
    };
    let (by_number, by_volume) = bins.edges().map(shares).unzip();
    [by_number, by_volume]
}
