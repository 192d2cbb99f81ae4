//! Computes a shot's figures from its fragments: their number, volume, sizes, speeds and directions, with intervals.

use super::shot::{Shot, share};
use super::tracking::Tracking;
use super::tracks::Track;
use super::volume::sphere;
use crate::stats::{Sample, mean_angle, parks, size_fits};
use itertools::Itertools;

/// The half width of a 95% interval, in standard deviations.
const Z_95: f64 = 1.96;
/// The relative standard error of the ratio of a shot's volume to that of spheres, as a share of how far that ratio is
/// below 1.
const SHAPE_ERROR: f64 = 0.2;
/// Distributions are fitted to at least this many fragments.
pub const MIN_FITTED: usize = 10;

/// The smallest diameter, in pixels, to which Parks' distribution of fragment sizes is fitted, since from there on
/// every fragment is taken to be seen. It is 3, or more if the masks hold hardly any fragment that small.
pub fn smallest_fitted(diameters: impl IntoIterator<Item = f64>) -> f64 {
    Sample::unweighted(diameters).quantile(0.02).map_or(0.0, |low| 1.25 * low).max(3.0)
}

/// The standard error, in pixels, that all of a shot's diameters share, since a mask can only guess where a soft or
/// smeared edge is.
fn sizing_error(shot: &Shot) -> f64 {
    let softness = shot.sharpness.map_or(0.0, |sharpness| 0.08 / sharpness);
    0.1f64.hypot(softness).hypot(0.02 * shot.blur_px.unwrap_or(0.0))
}

/// Widens a bootstrap interval around `value` by an independent standard error.
fn widened(interval: [Option<f64>; 2], value: Option<f64>, error: f64) -> [Option<f64>; 2] {
    let bound = |bound: Option<f64>, sign: f64| Some((value? + sign * (bound? - value?).hypot(Z_95 * error)).max(0.0));
    [bound(interval[0], -1.0), bound(interval[1], 1.0)]
}

/// Adds the figures to a shot that has its diagnostics.
pub fn add(shot: Shot, tracking: &Tracking) -> Shot {
    let fragments = tracking.fragments().map(|i| &tracking.tracks[i]).collect_vec();
    let diameters = || fragments.iter().map(|fragment| fragment.diameter_px);
    let volume_of = |fragment: &&Track| fragment.volume_mm3.unwrap_or_default();
    let by_number = Sample::unweighted(diameters());
    let by_volume = Sample::new(fragments.iter().map(|f| (f.diameter_px, volume_of(f))));
    // Half a pixel on every edge is one pixel of diameter.
    let grown = Sample::new(by_volume.pairs().map(|(d, volume)| (d + 1.0, volume * (1.0 + 1.0 / d).powi(3))));
    let speeds = Sample::unweighted(fragments.iter().filter_map(|fragment| fragment.speed_m_s));
    let volume_speeds = Sample::new(fragments.iter().filter_map(|f| Some((f.speed_m_s?, volume_of(f)))));
    let angles = fragments.iter().filter_map(|fragment| fragment.angle_deg).collect_vec();
    let mean_angle_deg = mean_angle(&angles);
    let deviations = angles.iter().map(|angle| (angle - mean_angle_deg.unwrap_or(0.0) + 180.0).rem_euclid(360.0));
    let deviations = Sample::unweighted(deviations);
    let fit = parks::fit(diameters(), smallest_fitted(diameters()));
    let volume = by_volume.total();
    let d50 = by_number.quantile(0.5);
    let volume_d50 = by_volume.quantile(0.5);
    let sphere_volume = diameters().map(sphere).fold(0.0, |sum, volume| sum + volume);
    let sizing_error = sizing_error(&shot);
    let volume_error = (sizing_error * (grown.total() - volume)).hypot(SHAPE_ERROR * (sphere_volume - volume));
    let [volume_low_mm3, volume_high_mm3] =
        widened(by_volume.interval(|sample| Some(sample.total())), Some(volume), volume_error);
    let [d50_low_mm, d50_high_mm] = widened(by_number.interval(|sample| sample.quantile(0.5)), d50, sizing_error);
    let [volume_d50_low_mm, volume_d50_high_mm] =
        widened(by_volume.interval(|sample| sample.quantile(0.5)), volume_d50, sizing_error);
    let [dv10, dv90] = [0.1, 0.9].map(|share| by_volume.quantile(share));
    let is_fitted = fragments.len() >= MIN_FITTED;
    let log_normal = size_fits::log_normal(&by_volume).filter(|_| is_fitted);
    let rosin_rammler = size_fits::rosin_rammler(&by_volume).filter(|_| is_fitted);
    let [mean_speed_low_m_s, mean_speed_high_m_s] = speeds.interval(Sample::mean);
    let estimated = fragments.iter().filter(|fragment| fragment.size_is_estimated());
    Shot {
        fragments: Some(fragments.len() as i64),
        volume_mm3: Some(volume),
        volume_low_mm3,
        volume_high_mm3,
        sphere_volume_mm3: Some(sphere_volume),
        d32_mm: share(diameters().map(|d| d.powi(3)).sum(), diameters().map(|d| d * d).sum()),
        dv10_mm: dv10,
        dv50_mm: volume_d50,
        dv90_mm: dv90,
        span: dv90.zip(dv10).zip(volume_d50).map(|((high, low), median)| (high - low) / median),
        log_normal_median_mm: log_normal.map(|[median, _]| median),
        log_normal_gsd: log_normal.map(|[_, spread]| spread),
        rosin_rammler_size_mm: rosin_rammler.map(|[size, _]| size),
        rosin_rammler_n: rosin_rammler.map(|[_, exponent]| exponent),
        smallest_seen_mm: shot.smallest_seen_px,
        d20_mm: by_number.quantile(0.2),
        d50_mm: d50,
        d80_mm: by_number.quantile(0.8),
        d50_low_mm,
        d50_high_mm,
        volume_d20_mm: by_volume.quantile(0.2),
        volume_d50_mm: volume_d50,
        volume_d80_mm: by_volume.quantile(0.8),
        volume_d50_low_mm,
        volume_d50_high_mm,
        mean_speed_m_s: speeds.mean(),
        mean_speed_low_m_s,
        mean_speed_high_m_s,
        speed_spread_m_s: speeds.spread(),
        volume_mean_speed_m_s: volume_speeds.mean(),
        volume_speed_spread_m_s: volume_speeds.spread(),
        mean_angle_deg,
        spray_angle_deg: deviations.quantile(0.95).zip(deviations.quantile(0.05)).map(|(high, low)| high - low),
        parks_beta_per_mm: fit.map(|fit| fit.beta),
        parks_beta_error_per_mm: fit.map(|fit| fit.beta_error),
        parks_smallest_mm: fit.map(|fit| fit.smallest),
        parks_p_value: fit.and_then(|fit| fit.p_value),
        d50_px: d50,
        volume_d50_px: volume_d50,
        mean_speed_px_frame: Sample::unweighted(fragments.iter().filter_map(|f| f.speed_px_frame)).mean(),
        mid_view_starts: Some(fragments.iter().filter(|fragment| fragment.starts_mid_view).count() as i64),
        largest_share: share(fragments.iter().map(volume_of).fold(0.0, f64::max), volume),
        estimated_share: share(estimated.fold(0.0, |sum, fragment| sum + volume_of(fragment)), volume),
        half_pixel_volume_change: share(grown.total() - volume, volume),
        half_pixel_d50_change: d50.map(f64::recip),
        half_pixel_volume_d50_change: grown.quantile(0.5).zip(volume_d50).map(|(grown, now)| grown / now - 1.0),
        ..shot
    }
}
