//! The data of the report's charts: histograms of the fragments' sizes and speeds, the fit of Parks' size distribution,
//! and a scatter plot.

use super::shot_data::ShotData;
use framelake_analysis::measure::{Track, smallest_fitted, sphere};
use framelake_analysis::stats::{Sample, parks};
use itertools::Itertools;
use serde::Serialize;

const MAX_BINS: f64 = 40.0;
/// The most scatter points in one chart, and in all charts together.
const MAX_CHART_POINTS: usize = 2000;
const MAX_TOTAL_POINTS: usize = 200_000;

/// The charts' data for one video, or for all videos pooled.
#[derive(Serialize)]
pub struct Distribution {
    /// The video's name, or None for the pooled distribution.
    video: Option<String>,
    size_unit: &'static str,
    speed_unit: &'static str,
    fragments: usize,
    sizes: Histogram,
    speeds: Histogram,
    fit: Option<Fit>,
    /// A sample of the fragments: diameter, speed, and whether the diameter is an estimate.
    points: Vec<(f32, f32, bool)>,
}

/// The number and the volume of the fragments in each bin between `edges`.
#[derive(Default, Serialize)]
struct Histogram {
    edges: Vec<f64>,
    count: Vec<f64>,
    volume: Vec<f64>,
}

/// Parks' distribution, with the number and the volume that it expects in each size bin within the fitted range.
#[derive(Serialize)]
struct Fit {
    #[serde(flatten)]
    fit: parks::Fit,
    count: Vec<Option<f64>>,
    volume: Vec<Option<f64>>,
}

/// A fragment's diameter in mm, or else in pixels.
fn size(fragment: &Track) -> f64 {
    fragment.diameter_mm.unwrap_or(fragment.diameter_px)
}

/// A fragment's volume in mm³, or else that of its sphere in pixels.
fn volume(fragment: &Track) -> f64 {
    fragment.volume_mm3.unwrap_or(sphere(fragment.diameter_px))
}

/// A fragment's speed in m/s, or else in pixels a frame.
fn speed(fragment: &Track) -> f64 {
    fragment.speed_m_s.or(fragment.speed_px_frame).unwrap_or(0.0)
}

impl Distribution {
    /// Pools the fragments of `entries`, which must be in the same units. `charts` is how many distributions share
    /// `MAX_TOTAL_POINTS`.
    pub fn new(video: Option<String>, entries: &[&ShotData], charts: usize) -> Self {
        let fragments = entries.iter().flat_map(|entry| &entry.fragments).collect_vec();
        let smallest = |entry: &&ShotData| {
            smallest_fitted(entry.fragments.iter().map(|f| f.diameter_px))
                * entry.analysis.input.video.mm_per_px.unwrap_or(1.0)
        };
        let smallest = entries.iter().filter(|entry| !entry.fragments.is_empty()).map(smallest).fold(0.0, f64::max);
        let sizes = Histogram::new(&fragments, size);
        let spheres: f64 = fragments.iter().map(|fragment| sphere(size(fragment))).sum();
        let shape_factor = sizes.volume.iter().sum::<f64>() / spheres;
        let stride = fragments.len().div_ceil(MAX_CHART_POINTS.min(MAX_TOTAL_POINTS / charts).max(1)).max(1);
        Self {
            video,
            size_unit: if fragments.iter().all(|fragment| fragment.diameter_mm.is_some()) { "mm" } else { "px" },
            speed_unit: if fragments.iter().all(|fragment| fragment.speed_m_s.is_some()) { "m/s" } else { "px/frame" },
            fragments: fragments.len(),
            speeds: Histogram::new(&fragments, speed),
            fit: parks::fit(fragments.iter().map(|fragment| size(fragment)), smallest)
                .map(|fit| Fit::new(fit, &sizes.edges, shape_factor)),
            sizes,
            points: fragments
                .iter()
                .step_by(stride)
                .map(|f| (size(f) as f32, speed(f) as f32, f.size_is_estimated()))
                .collect(),
        }
    }
}

impl Histogram {
    /// Bins the fragments by `value`, with a round bin width.
    fn new(fragments: &[&Track], value: fn(&Track) -> f64) -> Self {
        let Some((low, high)) = fragments.iter().map(|f| value(f)).minmax().into_option() else {
            return Self::default();
        };
        let bins = (1.5 * (fragments.len() as f64).sqrt()).clamp(6.0, MAX_BINS);
        let min_width = ((high - low) / bins).max(high / 1000.0).max(1e-9);
        let decade = 10f64.powf(min_width.log10().floor());
        let width = [1.0, 2.0, 2.5, 5.0].into_iter().find(|step| step * decade >= min_width).unwrap_or(10.0) * decade;
        let [count, volume] = [|_: &Track| 1.0, volume]
            .map(|weight| Sample::new(fragments.iter().map(|f| (value(f), weight(f)))).histogram(width));
        let first = count[0].0;
        let last = count[count.len() - 1].0;
        let dense = |filled: &[(i64, f64)]| {
            (first..=last).map(|number| filled.iter().find(|bin| bin.0 == number).map_or(0.0, |bin| bin.1)).collect()
        };
        Self {
            edges: (first..=last + 1).map(|number| number as f64 * width).collect(),
            count: dense(&count),
            volume: dense(&volume),
        }
    }
}

impl Fit {
    /// `shape_factor` is the fragments' volume over that of spheres of their diameters.
    fn new(fit: parks::Fit, edges: &[f64], shape_factor: f64) -> Self {
        /// Each bin is integrated in this many steps.
        const STEPS: u32 = 8;
        let expected = |weight: &dyn Fn(f64) -> f64| {
            let bin = |(&low, &high): (&f64, &f64)| {
                let bounds = (0..=STEPS).map(|i| low + (high - low) * f64::from(i) / f64::from(STEPS));
                let steps = bounds.tuple_windows().map(|(from, to)| fit.expected(from, to) * weight((from + to) / 2.0));
                (low >= fit.smallest).then(|| steps.sum())
            };
            edges.iter().tuple_windows().map(bin).collect()
        };
        Self { fit, count: expected(&|_| 1.0), volume: expected(&|size| shape_factor * sphere(size)) }
    }
}
