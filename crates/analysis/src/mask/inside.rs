//! Statistics of an image's values within a set of pixels.

use super::runs::Runs;
use crate::image::Image;
use crate::image::thermal::Calibration;
use serde::{Deserialize, Serialize};

/// The statistics of one set of pixels. The fields that end in `_c` are in degrees Celsius, and `min`, `max` and `mean`
/// are raw pixel values. For an empty set, only `pixels` is known.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PixelStats {
    pub pixels: Option<i64>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub mean: Option<f64>,
    /// The first pixel that has the maximum.
    pub max_x: Option<i64>,
    pub max_y: Option<i64>,
    pub min_c: Option<f64>,
    pub max_c: Option<f64>,
    pub mean_c: Option<f64>,
}

impl PixelStats {
    /// Measures `image` within `runs`, which must lie within it. Without a calibration there are no temperatures.
    pub fn of(image: &Image, runs: &Runs, calibration: Option<Calibration>) -> Self {
        let channels = usize::from(image.shape.channels);
        let width = i64::from(image.shape.width);
        let places = || runs.iter().flat_map(|run| run.start as usize * channels..run.end as usize * channels);
        let value = |at: usize| image.shape.value(image.samples[at]);
        let counts = || places().map(value);
        let samples = f64::from(runs.area()) * channels as f64;
        let min = counts().min();
        let max = counts().max();
        let hottest = places().find(|&at| Some(value(at)) == max).map(|at| (at / channels) as i64);
        let celsius = |count: i64| calibration?.celsius(count);
        Self {
            pixels: Some(runs.area().into()),
            min,
            max,
            mean: max.map(|_| counts().sum::<i64>() as f64 / samples),
            max_x: hottest.map(|at| at % width),
            max_y: hottest.map(|at| at / width),
            min_c: min.and_then(celsius),
            max_c: max.and_then(celsius),
            // Radiance is not linear in temperature, so each pixel is converted.
            mean_c: max.and(counts().map(celsius).sum::<Option<f64>>()).map(|sum| sum / samples),
        }
    }
}
