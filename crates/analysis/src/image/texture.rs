//! Statistics of a frame that describe the camera and the scene, and hardly depend on the few hot spots in it. They
//! serve to detect distribution shift.

use super::buffer::Image;
use itertools::Itertools;

/// The statistics' names, in the order in which [`measure`] returns them.
pub const NAMES: [&str; 5] = ["level", "contrast", "noise", "stripes", "sharpness"];
/// The distance, in pixels, over which an edge is taken to have its full height.
const EDGE_WIDTH: usize = 4;

/// Computes the statistics of the first channel. Returns `None` for a frame too small to have them.
pub fn measure(image: &Image) -> Option<[f64; NAMES.len()]> {
    let width = image.shape.width as usize;
    let height = image.shape.height as usize;
    if width <= EDGE_WIDTH || height <= EDGE_WIDTH {
        return None;
    }
    let values = image.samples.iter().step_by(image.shape.channels.into()).map(|&count| i32::from(count)).collect_vec();
    let each = |reach: usize, of: &dyn Fn(usize) -> i32| {
        (0..height - reach).flat_map(|y| y * width..(y + 1) * width - reach).map(|at| of(at).abs()).collect_vec()
    };
    // A checkerboard kernel cancels edges along either axis, and has twice a pixel's noise.
    let checker = each(1, &|at| values[at] - values[at + 1] - values[at + width] + values[at + width + 1]);
    let step = |by: usize| trimmed_mean(each(EDGE_WIDTH, &|at| values[at + by * width] - values[at]), 0.8, 0.98);
    let second_differences = |x: usize| {
        (0..height).map(|y| y * width + x).map(|at| values[at - 1] - 2 * values[at] + values[at + 1]).collect_vec()
    };
    let stripes = (1..width - 1)
        .map(|x| trimmed_mean(second_differences(x), 0.25, 0.75).abs())
        .sorted_by(f64::total_cmp)
        .nth(width / 2 - 1)?;
    Some([
        (trimmed_mean(values.clone(), 0.4, 0.6) - f64::from(image.shape.zero())).abs(),
        trimmed_mean(values.clone(), 0.7, 0.8) - trimmed_mean(values.clone(), 0.2, 0.3),
        trimmed_mean(checker, 0.0, 0.9),
        stripes,
        step(1) / step(EDGE_WIDTH).max(1.0),
    ])
}

/// The mean of the values between two quantiles. A quantile of whole counts would move in steps.
fn trimmed_mean(mut values: Vec<i32>, from: f64, to: f64) -> f64 {
    let first = (from * values.len() as f64) as usize;
    let last = ((to * values.len() as f64) as usize).clamp(first, values.len() - 1);
    values.select_nth_unstable(last);
    values[..=last].select_nth_unstable(first);
    values[first..=last].iter().map(|&value| f64::from(value)).sum::<f64>() / (last + 1 - first) as f64
}
