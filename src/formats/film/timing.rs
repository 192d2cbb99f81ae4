//! How a frame's time follows from its stamp and the video's rate.

use super::Stamp;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Where a film's own times come from.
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub clock: Clock,
    /// The film's own rate.
    pub film_fps: Option<f64>,
    /// The time of tick 0, if the stamps lie on a straight line but for rounding.
    pub start_s: Option<f64>,
    /// The rate that the user gave.
    pub given_fps: Option<f64>,
}

impl Timing {
    /// `times` has the stamp of every frame, or is empty.
    pub fn fit(clock: Clock, stated_fps: Option<f64>, times: &[f64]) -> Self {
        let mut timing = Self { clock, film_fps: stated_fps, start_s: None, given_fps: None };
        if times.len() < 2 || clock == Clock::Header {
            return timing;
        }
        let middle = (times.len() - 1) as f64 / 2.0;
        let mean = times.iter().sum::<f64>() / times.len() as f64;
        let centred = || times.iter().enumerate().map(|(i, time)| (i as f64 - middle, time - mean));
        let period = centred().map(|(i, time)| i * time).sum::<f64>() / centred().map(|(i, _)| i * i).sum::<f64>();
        // Cameras round their stamps to microseconds, and some containers to milliseconds.
        let rounding = f64::min(if clock == Clock::Camera { 1e-6 } else { 1e-3 }, period / 4.0);
        if centred().all(|(i, time)| (time - i * period).abs() <= rounding) {
            timing.film_fps = Some(1.0 / period);
            timing.start_s = Some(mean - middle * period);
        } else {
            let steps = times.windows(2).map(|pair| pair[1] - pair[0]).sorted_by(f64::total_cmp).collect_vec();
            timing.film_fps = Some(1.0 / steps[steps.len() / 2]);
        }
        timing
    }

    fn override_fps(&self) -> Option<f64> {
        self.given_fps.filter(|_| self.clock != Clock::Camera)
    }

    pub fn fps(&self) -> Option<f64> {
        self.override_fps().or(self.film_fps)
    }

    /// The name of what `fps` and `time_s` rest on.
    pub fn source(&self) -> Option<&'static str> {
        match self.clock {
            _ if self.override_fps().is_some() => Some("given"),
            Clock::Camera => Some("camera"),
            Clock::Header => Some("header"),
            Clock::Container => Some("container"),
            Clock::None => None,
        }
    }

    pub fn time_s(&self, stamp: &Stamp) -> Option<f64> {
        match (self.override_fps(), self.start_s.zip(self.film_fps)) {
            (Some(fps), _) => Some(stamp.tick as f64 / fps),
            (None, Some((start, fps))) => Some(start + stamp.tick as f64 / fps),
            (None, None) => stamp.stamp_s,
        }
    }
}

/// Whether stamps can be used as times at all.
pub fn always_increase(times: &[f64]) -> bool {
    times.is_sorted_by(|a, b| a < b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(timing: &Timing, times: &[f64], tick: usize) -> f64 {
        timing.time_s(&Stamp { tick: tick as i64, stamp_s: Some(times[tick]), ..Stamp::default() }).unwrap()
    }

    #[test]
    fn stamps_in_whole_microseconds_give_an_even_period() {
        let times = (0..200).map(|i| (f64::from(i) * 28.5).floor() * 1e-6).collect_vec();
        let timing = Timing::fit(Clock::Camera, None, &times);
        assert!((time(&timing, &times, 1) - time(&timing, &times, 0) - 28.5e-6).abs() < 1e-9);
    }

    #[test]
    fn uneven_stamps_are_kept() {
        let times = [0.0, 0.01, 0.02, 0.05, 0.06];
        let timing = Timing::fit(Clock::Camera, None, &times);
        assert_eq!((time(&timing, &times, 3), timing.fps().unwrap().round()), (0.05, 100.0));
    }

    #[test]
    fn a_given_rate_replaces_any_clock_but_the_cameras() {
        let times = [0.0, 0.5, 1.0];
        let given = |clock| Timing { given_fps: Some(1000.0), ..Timing::fit(clock, Some(2.0), &times) };
        assert_eq!(time(&given(Clock::Camera), &times, 2), 1.0);
        assert_eq!(time(&given(Clock::Container), &times, 2), 0.002);
        assert_eq!(time(&given(Clock::Header), &times, 2), 0.002);
    }
}
