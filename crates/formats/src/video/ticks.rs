//! Arithmetic on a video's time stamps: the line that fits them, and each frame's tick. A tick counts frame periods
//! from the first frame, so it skips where frames were dropped.

use itertools::Itertools;

/// Whether stamps can be used as times at all.
pub fn always_increase(times: &[f64]) -> bool {
    times.is_sorted_by(|a, b| a < b)
}

/// The median of the steps between stamps, which is taken for one frame period. Of two middle steps it is the shorter,
/// and of no steps it is 0.
pub fn median_step(steps: &[f64]) -> f64 {
    steps.iter().copied().sorted_by(f64::total_cmp).nth(steps.len().saturating_sub(1) / 2).unwrap_or(0.0)
}

/// The tick of each of these increasing stamps, whose resolution is `rounding`. A long step is dropped frames, but
/// three or more in a row are a lower rate, and one that a short step beside it makes up for is a stamp that came late.
pub fn ticks(times: &[f64], rounding: f64) -> Vec<i64> {
    let steps = times.windows(2).map(|pair| pair[1] - pair[0]).collect_vec();
    let period = median_step(&steps);
    let is_made_up =
        |i: usize| steps[i.saturating_sub(1)..].iter().take(3).any(|other| steps[i] + other < 2.5 * period);
    let is_long = |i: usize| {
        steps.get(i).is_some_and(|&step| step > 1.5 * period && step - period > 1.5 * rounding && !is_made_up(i))
    };
    let mut ticks = vec![0i64];
    for (i, step) in steps.iter().enumerate() {
        let is_drop = is_long(i) && !(i.saturating_sub(2)..=i).any(|first| (first..first + 3).all(is_long));
        ticks.push(ticks[i].saturating_add(if is_drop { (step / period).round() as i64 } else { 1 }));
    }
    ticks
}

/// The mean of the points' x, and the mean of their y.
pub fn centroid(points: &[(f64, f64)]) -> (f64, f64) {
    let mean = |part: fn(&(f64, f64)) -> f64| points.iter().map(part).sum::<f64>() / points.len() as f64;
    (mean(|point| point.0), mean(|point| point.1))
}

/// The slope of the least-squares line through these points.
pub fn slope(points: &[(f64, f64)]) -> f64 {
    let (mean_x, mean_y) = centroid(points);
    let centred = || points.iter().map(|(x, y)| (x - mean_x, y - mean_y));
    centred().map(|(x, y)| x * y).sum::<f64>() / centred().map(|(x, _)| x * x).sum::<f64>()
}
