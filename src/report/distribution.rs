//! The histograms, the fit and the points that the charts draw.

use super::Entry;
use framelake_analysis::measure::{Track, smallest_fitted, sphere};
use framelake_analysis::stats::{Sample, parks};
use itertools::Itertools;
use serde::Serialize;

const MAX_BINS: f64 = 40.0;
/// Points in one chart, and in all charts together.
const POINTS: usize = 2000;
const ALL_POINTS: usize = 200_000;

#[derive(Serialize)]
pub struct Distribution {
    video: Option<String>,
    size_unit: &'static str,
    speed_unit: &'static str,
    fragments: usize,
    sizes: Histogram,
    speeds: Histogram,
    fit: Option<Fit>,
    points: Vec<(f32, f32, bool)>,
}

#[derive(Default, Serialize)]
struct Histogram {
    edges: Vec<f64>,
    count: Vec<f64>,
    volume: Vec<f64>,
}

#[derive(Serialize)]
struct Fit {
    #[serde(flatten)]
    fit: parks::Fit,
    count: Vec<Option<f64>>,
    volume: Vec<Option<f64>>,
}

fn size(fragment: &Track) -> f64 {
    fragment.diameter_mm.unwrap_or(fragment.diameter_px)
}

fn speed(fragment: &Track) -> f64 {
    fragment.speed_m_s.or(fragment.speed_px_frame).unwrap_or(0.0)
}

impl Distribution {
    /// All of `entries` are in the same units. `charts` is how many such distributions there are.
    pub fn new(video: Option<String>, entries: &[&Entry], charts: usize) -> Self {
        let fragments = entries.iter().flat_map(|entry| &entry.fragments).collect_vec();
        let smallest = |entry: &&Entry| {
            smallest_fitted(entry.fragments.iter().map(|f| f.diameter_px))
                * entry.analysis.input.video.mm_per_px.unwrap_or(1.0)
        };
        let smallest = entries.iter().filter(|entry| !entry.fragments.is_empty()).map(smallest).fold(0.0, f64::max);
        let sizes = Histogram::new(&fragments, size);
        let stride = fragments.len().div_ceil(POINTS.min(ALL_POINTS / charts).max(1)).max(1);
        Self {
            video,
            size_unit: if fragments.iter().all(|fragment| fragment.diameter_mm.is_some()) { "mm" } else { "px" },
            speed_unit: if fragments.iter().all(|fragment| fragment.speed_m_s.is_some()) { "m/s" } else { "px/frame" },
            fragments: fragments.len(),
            speeds: Histogram::new(&fragments, speed),
            fit: parks::fit(fragments.iter().map(|fragment| size(fragment)), smallest)
                .map(|fit| Fit::new(fit, &sizes.edges)),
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
    fn new(fragments: &[&Track], value: fn(&Track) -> f64) -> Self {
        let Some((low, high)) = fragments.iter().map(|f| value(f)).minmax().into_option() else {
            return Self::default();
        };
        let bins = (1.5 * (fragments.len() as f64).sqrt()).clamp(6.0, MAX_BINS);
        let least = ((high - low) / bins).max(high / 1000.0).max(1e-9);
        let decade = 10f64.powf(least.log10().floor());
        let width = [1.0, 2.0, 2.5, 5.0].into_iter().find(|step| step * decade >= least).unwrap_or(10.0) * decade;
        let [count, volume] = [|_| 1.0, sphere]
            .map(|weight| Sample::new(fragments.iter().map(|f| (value(f), weight(size(f))))).histogram(width));
        let (first, last) = (count[0].0, count[count.len() - 1].0);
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
    fn new(fit: parks::Fit, edges: &[f64]) -> Self {
        const SLICES: u32 = 8;
        let expected = |weight: fn(f64) -> f64| {
            let bin = |(&low, &high): (&f64, &f64)| {
                let cuts = (0..=SLICES).map(|i| low + (high - low) * f64::from(i) / f64::from(SLICES));
                let slices = cuts.tuple_windows().map(|(from, to)| fit.expected(from, to) * weight((from + to) / 2.0));
                (low >= fit.smallest).then(|| slices.sum())
            };
            edges.iter().tuple_windows().map(bin).collect()
        };
        Self { fit, count: expected(|_| 1.0), volume: expected(sphere) }
    }
}
