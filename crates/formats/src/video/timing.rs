//! Derives a frame's time from its stamp and its video's rate, whatever the video's format.
//!
//! A stamp is the time that the file gives a frame. A tick counts frame periods from the first frame, so it skips where
//! frames were dropped.

use super::stamp::Stamp;
use super::ticks::{centroid, slope, ticks};
use crate::files::extension;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Players and phones go up to 240 frames a second, so such a rate may be that of a slow-motion copy.
const MAX_PLAYBACK_FPS: f64 = 240.5;
/// ffmpeg reports no higher rate for Matroska.
pub(super) const MATROSKA_MAX_FPS: f64 = 30_000.0;
/// Into an AVI, ffmpeg writes this rate in place of any above 1,000.
pub(super) const AVI_FALLBACK_FPS: f64 = 600.0;
/// The rate that stamps in milliseconds seem to have when ffmpeg has only counted the frames.
const MILLISECOND_FPS: f64 = 1000.0;

/// Where a video's own times come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// The camera stamped each frame. A rate from the user does not replace that.
    Camera,
    /// A rate in the camera's header.
    Header,
    /// The playback times of a video file, which may be slower than the recording.
    Container,
    None,
}

/// How a video's ticks and stamps become times. The lake stores this with the video, so the fields' names are fixed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub clock: Clock,
    /// The video's own rate.
    pub film_fps: Option<f64>,
    /// The time of tick 0, if the stamps lie on a straight line but for rounding.
    pub start_s: Option<f64>,
    /// The rate that the user gave.
    pub given_fps: Option<f64>,
    /// For a container's clock: whether its rate may be no more than the playback's, and so gives no times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_playback: Option<bool>,
}

/// When a container's rate is taken for the playback's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Playback {
    /// The file's times are not a playback's.
    Never,
    /// The rate is the playback's if a player could run at it.
    IfSlow,
    /// ffmpeg has invented or capped the rate.
    Always,
}

/// What a reader knows of a video's rate before its frames are read.
#[derive(Debug, Clone, Copy)]
pub struct Rate {
    pub clock: Clock,
    /// The rate that the file's header states.
    pub stated_fps: Option<f64>,
    /// A rate of ticks that holds whatever the stamps say.
    pub even_fps: Option<f64>,
    pub playback: Playback,
}

impl Rate {
    pub fn new(clock: Clock, stated_fps: Option<f64>) -> Self {
        Self { clock, stated_fps, even_fps: None, playback: Playback::Never }
    }

    /// The video's timing, once its frames are read. `times` has the tick and stamp of every frame, or is empty.
    pub fn timing(&self, times: &[(f64, f64)]) -> Timing {
        let mut timing = Timing::fit(self.clock, self.stated_fps, times);
        if self.even_fps.is_some() {
            timing = Timing { film_fps: self.even_fps, start_s: Some(0.0), ..timing };
        }
        let is_playback = self.playback == Playback::Always || self.playback == Playback::IfSlow && timing.is_slow();
        Timing { is_playback: (self.clock == Clock::Container).then_some(is_playback), ..timing }
    }
}

impl Clock {
    /// The resolution of this clock's stamps, in seconds. Cameras round to microseconds, and some containers to
    /// milliseconds.
    fn rounding(self) -> f64 {
        if self == Self::Camera { 1e-6 } else { 1e-3 }
    }

    /// The tick of each of these increasing times, in seconds on this clock.
    pub(super) fn ticks(self, times: &[f64]) -> Vec<i64> {
        ticks(times, self.rounding())
    }
}

impl Timing {
    /// Fits a line to the frames' ticks and stamps for the rate. With a header's clock, or under two frames, the stated
    /// rate stands.
    fn fit(clock: Clock, stated_fps: Option<f64>, times: &[(f64, f64)]) -> Self {
        let stated = Self { clock, film_fps: stated_fps, start_s: None, given_fps: None, is_playback: None };
        if times.len() < 2 || clock == Clock::Header {
            return stated;
        }
        let (mean_tick, mean_time) = centroid(times);
        let period = slope(times);
        let departure = |(tick, time): &(f64, f64)| (time - mean_time - (tick - mean_tick) * period).abs();
        let is_even = times.iter().all(|point| departure(point) <= clock.rounding().min(period / 2.0));
        Self { film_fps: Some(1.0 / period), start_s: is_even.then_some(mean_time - mean_tick * period), ..stated }
    }

    /// Whether the video's own rate is unknown, or low enough to be a player's.
    fn is_slow(&self) -> bool {
        self.film_fps.is_none_or(|fps| fps <= MAX_PLAYBACK_FPS)
    }

    /// Gives `is_playback` to a video that was stored without it, from the name of its file.
    pub fn migrate(&mut self, source: &Path) {
        if self.clock != Clock::Container || self.is_playback.is_some() {
            return;
        }
        let is_near = |rate: f64| self.film_fps.is_some_and(|fps| (fps / rate - 1.0).abs() < 1e-3);
        self.is_playback = Some(match extension(source).as_str() {
            "seq" => false,
            "h264" | "h265" => true,
            // ffmpeg invents these rates, or caps others at them.
            "mkv" | "webm" | "wmv" if is_near(MILLISECOND_FPS) || is_near(MATROSKA_MAX_FPS) => true,
            "avi" if is_near(AVI_FALLBACK_FPS) => true,
            _ => self.is_slow(),
        });
    }

    /// The rate at which a video plays, while that is all that is known.
    pub fn playback_fps(&self) -> Option<f64> {
        self.film_fps.filter(|_| self.is_unconfirmed())
    }

    /// Whether the only known rate may be the playback's, so that frames have no times.
    fn is_unconfirmed(&self) -> bool {
        self.is_playback == Some(true) && self.given_fps.is_none()
    }

    /// The user's rate, unless the camera's own stamps take precedence.
    fn override_fps(&self) -> Option<f64> {
        self.given_fps.filter(|_| self.clock != Clock::Camera)
    }

    /// Why a rate from the user is not used, if it differs from the camera's.
    pub fn overruled(&self, given: f64) -> Option<String> {
        let own = self.film_fps.filter(|own| self.clock == Clock::Camera && (given / own - 1.0).abs() > 0.001)?;
        Some(format!("{given} is not used: the camera's own stamps give {own:.1} frames a second"))
    }

    /// The recording's rate in frames a second, if it is known.
    pub fn fps(&self) -> Option<f64> {
        self.override_fps().or(self.film_fps).filter(|_| !self.is_unconfirmed())
    }

    /// The name of what `fps` and `time_s` rest on.
    pub fn source(&self) -> Option<&'static str> {
        match self.clock {
            _ if self.override_fps().is_some() => Some("given"),
            _ if self.is_unconfirmed() => None,
            Clock::Camera => Some("camera"),
            Clock::Header => Some("header"),
            Clock::Container => Some("container"),
            Clock::None => None,
        }
    }

    /// A frame's time in seconds, if it is known. `docs/format.md` lists these rules.
    pub fn time_s(&self, stamp: &Stamp) -> Option<f64> {
        match (self.override_fps(), self.start_s.zip(self.film_fps)) {
            _ if self.is_unconfirmed() => None,
            (Some(fps), _) => Some(stamp.tick as f64 / fps),
            (None, Some((start, fps))) => Some(start + stamp.tick as f64 / fps),
            (None, None) => stamp.stamp_s,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    fn fit(clock: Clock, times: &[f64]) -> Timing {
        Timing::fit(
            clock,
            Some(2.0),
            &clock.ticks(times).iter().zip(times).map(|(&tick, &time)| (tick as f64, time)).collect_vec(),
        )
    }

    fn time(timing: &Timing, times: &[f64], i: usize) -> f64 {
        timing
            .time_s(&Stamp { tick: timing.clock.ticks(times)[i], stamp_s: Some(times[i]), ..Stamp::default() })
            .unwrap()
    }

    #[test]
    fn stamps_cut_to_whole_microseconds_give_an_even_period() {
        let times = (0..200).map(|i| (f64::from(i) * 28.5).floor() * 1e-6).collect_vec();
        let timing = fit(Clock::Camera, &times);
        assert!((time(&timing, &times, 1) - time(&timing, &times, 0) - 28.5e-6).abs() < 1e-9);
    }

    #[test]
    fn rounded_stamps_give_an_even_period() {
        for (clock, unit, period) in [(Clock::Camera, 1e-6, 28.5), (Clock::Container, 1e-3, 1.25)] {
            let times = (0..500).map(|i| (f64::from(i) * period).round() * unit).collect_vec();
            let timing = fit(clock, &times);
            assert!(((time(&timing, &times, 1) - time(&timing, &times, 0)) / unit / period - 1.0).abs() < 1e-4);
        }
    }

    #[test]
    fn dropped_frames_are_gaps_but_a_lower_rate_is_not() {
        let dropped = [0.0, 0.01, 0.02, 0.05, 0.06];
        assert_eq!(Clock::Camera.ticks(&dropped), [0, 1, 2, 5, 6]);
        let timing = fit(Clock::Camera, &dropped);
        assert_eq!(timing.fps().unwrap().round(), 100.0);
        assert!((time(&timing, &dropped, 3) - 0.05).abs() < 1e-15);
        assert_eq!(Clock::Camera.ticks(&[0.0, 1.0, 2.0, 3.6, 4.0, 5.0, 5.4, 7.0, 8.0]), [0, 1, 2, 3, 4, 5, 6, 7, 8]);
        let slowed = [0.0, 1.0, 2.0, 3.0, 4.0, 14.0, 24.0, 34.0];
        assert_eq!(Clock::Camera.ticks(&slowed), [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(time(&fit(Clock::Camera, &slowed), &slowed, 5), 14.0);
    }

    #[test]
    fn a_given_rate_replaces_any_clock_but_the_cameras() {
        let times = [0.0, 0.5, 1.0];
        let given = |clock| Timing { given_fps: Some(1000.0), ..fit(clock, &times) };
        assert_eq!(time(&given(Clock::Camera), &times, 2), 1.0);
        assert_eq!(time(&given(Clock::Container), &times, 2), 0.002);
        assert_eq!(time(&given(Clock::Header), &times, 2), 0.002);
    }
}
