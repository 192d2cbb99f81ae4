//! Works out the ticks and times of an ordinary video's frames from its container's time stamps, and whether those can
//! be the camera's. A tick counts frame periods, so it skips where frames were dropped.

use super::probe::{Probe, ratio};
use crate::video::ticks::{always_increase, slope, ticks};
use crate::video::timing::{AVI_FALLBACK_FPS, Clock, MATROSKA_MAX_FPS, Playback, Rate};
use itertools::Itertools;

/// Stamps that repeat give a rate only if they take this many steps of their clock.
const MIN_STEPS: f64 = 20.0;
/// Streams with no container have no stamps, and ffmpeg's versions differ in the rate that they give them.
const BARE_STREAMS: [&str; 2] = ["h264", "hevc"];

/// A video's rate, and each frame's tick and time.
pub struct FrameTimes {
    pub rate: Rate,
    pub ticks: Vec<i64>,
    /// Each frame's time from the first, if the file has stamps or a rate.
    pub seconds: Option<Vec<f64>>,
}

/// The distance between the largest and the smallest of the stamps' departures from an even `period`.
fn scatter(stamps: &[f64], ticks: impl Iterator<Item = i64>, period: f64) -> f64 {
    let departures = stamps.iter().zip(ticks).map(|(stamp, tick)| stamp - tick as f64 * period);
    departures.minmax().into_option().map_or(0.0, |(low, high)| high - low)
}

/// Whether rounding explains this scatter. Rounding to whole units scatters stamps by less than one.
fn is_rounding(scatter: f64) -> bool {
    scatter < 1.0 - 1e-6
}

/// The ticks of increasing stamps, if they are `period` apart once rounding and dropped frames are allowed for.
fn ticks_at(stamps: &[f64], period: f64) -> Option<Vec<i64>> {
    let ticks = stamps.iter().map(|stamp| (stamp / period).round() as i64).collect_vec();
    let steps = ticks.iter().tuple_windows().map(|(a, b)| b - a).collect_vec();
    let has_lower_rate = steps.windows(3).any(|steps| steps.iter().all(|&step| step > 1));
    let counts_by_ones = steps.iter().all(|&step| step > 0) && steps.contains(&1) && !has_lower_rate;
    (counts_by_ones && is_rounding(scatter(stamps, ticks.iter().copied(), period))).then_some(ticks)
}

/// The ticks of increasing stamps in units of `unit` seconds, and whether ffmpeg may have invented the stamps.
fn ticks_of_increasing(stamps: &[f64], unit: f64, stated_period: Option<f64>) -> (Vec<i64>, bool) {
    let min_step = stamps.iter().tuple_windows().map(|(a, b)| b - a).fold(f64::INFINITY, f64::min);
    let is_exact = stamps.iter().all(|stamp| stamp % min_step == 0.0);
    let is_in_milliseconds = unit == 1e-3 && min_step == 1.0;
    // With no stated rate, stamps that count up by one may be no more than the frames' numbers.
    let is_invented =
        is_in_milliseconds && stated_period.is_none() && stamps[stamps.len() - 1] < 1.05 * stamps.len() as f64;
    let exact_period = Some(min_step).filter(|_| is_exact && (!is_in_milliseconds || is_invented));
    let has_few_gaps =
        |ticks: &Vec<i64>| ticks.windows(2).filter(|pair| pair[1] - pair[0] > 1).count() * 4 <= ticks.len();
    let ticks = exact_period.and_then(|period| ticks_at(stamps, period)).filter(has_few_gaps);
    let ticks = ticks.or_else(|| ticks_at(stamps, stated_period?));
    (ticks.unwrap_or_else(|| self::ticks(stamps, 1.0)), is_invented)
}

/// The period of frames that come faster than the clock of their stamps runs, if it is certain. `is_capped` says that
/// the `stated` period may be only the container's limit.
fn period_below_unit(stamps: &[f64], stated: Option<f64>, is_capped: bool) -> Option<f64> {
    let is_long = stamps[stamps.len() - 1] >= MIN_STEPS;
    if let Some(period) = stated.filter(|&period| is_rounding(scatter(stamps, 0.., period))) {
        return (is_long || !is_capped).then_some(period);
    }
    let period = slope(&(0..).map(f64::from).zip(stamps.iter().copied()).collect_vec());
    // A fitted line is not quite the true one, which widens the scatter by less than a dropped frame would.
    let is_even = stamps.is_sorted() && scatter(stamps, 0.., period) < 1.0 + period / 2.0;
    (is_long && is_even && (stated.is_none() || is_capped)).then_some(period)
}

/// The times of a probed video. A rate that may not be the recording's is marked as the playback's.
pub fn of(Probe { container, stream, frames, .. }: &Probe) -> FrameTimes {
    let average = ratio(&stream.avg_frame_rate);
    let stated_fps = average.or(ratio(&stream.r_frame_rate));
    let unit = ratio(&stream.time_base).unwrap_or(1.0);
    let stated_period = average.map(|fps| 1.0 / (fps * unit));
    // In units of the time base. AVI and MPEG files leave some frames without a stamp, and have a constant rate.
    let stamps: Option<Vec<f64>> = frames
        .iter()
        .map(|frame| Some((frame.best_effort_timestamp? - frames[0].best_effort_timestamp?) as f64))
        .collect();
    let mut rate = Rate { playback: Playback::IfSlow, ..Rate::new(Clock::Container, stated_fps) };
    if container == "avi" && unit == 1.0 / AVI_FALLBACK_FPS {
        rate.playback = Playback::Always;
    }
    match stamps {
        Some(stamps) if always_increase(&stamps) => {
            let seconds = stamps.iter().map(|stamp| stamp * unit).collect_vec();
            let (ticks, is_invented) = ticks_of_increasing(&stamps, unit, stated_period);
            if is_invented {
                rate.playback = Playback::Always;
            }
            return FrameTimes { rate, ticks, seconds: Some(seconds) };
        }
        Some(stamps) if unit >= 1e-4 && stamps.is_sorted() => {
            match period_below_unit(&stamps, stated_period, average == Some(MATROSKA_MAX_FPS)) {
                Some(period) => rate.even_fps = Some(1.0 / (period * unit)),
                None => rate.playback = Playback::Always,
            }
        }
        None if average.is_some() && !BARE_STREAMS.contains(&container.as_str()) => {}
        _ => rate.playback = Playback::Always,
    }
    let seconds = stated_fps.map(|fps| (0..frames.len()).map(|i| i as f64 / fps).collect());
    let rate = if seconds.is_some() { rate } else { Rate::new(Clock::None, None) };
    FrameTimes { rate, ticks: (0..frames.len() as i64).collect(), seconds }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stamps of these frames in whole milliseconds.
    fn rounded(frames: impl Iterator<Item = i32>, fps: f64) -> Vec<f64> {
        frames.map(|frame| (f64::from(frame) * 1000.0 / fps).round()).collect()
    }

    #[test]
    fn a_dropped_frame_shows_although_stamps_are_nearly_as_coarse_as_frames() {
        let kept = || (0..200).filter(|&frame| frame != 77);
        assert_eq!(ticks_at(&rounded(kept(), 800.0), 1.25), Some(kept().map(i64::from).collect()));
    }

    #[test]
    fn repeated_stamps_give_a_rate_only_if_they_are_even_and_long_enough() {
        for fps in [1100.0, 2000.0, 7300.0, 40_000.0] {
            let period = period_below_unit(&rounded(0..4000, fps), None, false).unwrap();
            assert!((period * fps / 1000.0 - 1.0).abs() < 1e-3, "{fps}");
        }
        assert_eq!(period_below_unit(&rounded(0..100, 40_000.0), Some(1.0 / 30.0), true), None);
        assert_eq!(period_below_unit(&rounded((0..300).chain(304..600), 2000.0), None, false), None);
        assert_eq!(period_below_unit(&rounded((0..300).chain(301..600), 2000.0), Some(0.5), false), None);
    }
}
