//! Decides which frames of a job are validated against a reference, and when.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider. A *call* is one set of frames that
//! the runner has been given. Until the plan is validated, a call's most telling frames are checked. After that, a time
//! budget allows samples, and outliers are checked at once.

use crate::postprocess::Prediction;
use crate::preprocess::input::InputStats;
use itertools::Itertools;
use std::f64::consts::FRAC_1_SQRT_2;
use std::time::{Duration, Instant};

/// After a check, this many times its duration passes before the next is due. So checks take 3% of a job's time.
const PAUSE_FACTOR: u32 = 32;
/// A sample counts as at most this many times as long as the quickest.
const MAX_SLOWDOWN: u32 = 16;
/// This many calls are checked on the CPU however empty they look, unless the plan is validated sooner.
const FIRST_CALLS: usize = 8;
/// A frame is an outlier if one of its [`FrameStats`] exceeds the highest among the checked frames by these ratios.
const ACTIVITY_RATIO: f64 = 1.01;
const PEAK_RATIO: f64 = 1.25;
const FOUND_RATIO: usize = 4;

/// The schedule of checks for one plan on frames of one size.
#[derive(Default)]
pub struct CheckSchedule {
    /// The number of calls that have had a check.
    checks: usize,
    /// The highest of each statistic among the checked frames.
    highest: FrameStats,
    /// When the next sample is due. `None` means at once.
    due: Option<Instant>,
    /// The duration of the quickest sample.
    quickest: Option<Duration>,
}

/// The statistics of a frame that are known without running the reference.
#[derive(Clone, Copy, Default)]
pub struct FrameStats {
    /// The pixels or boxes that the plan has found.
    found: usize,
    /// The highest raw pixel value.
    peak: u16,
    /// A measure of local contrast, which is 0 for a flat frame.
    pub activity: f64,
}

impl CheckSchedule {
    /// The frames of a call to check on the CPU, while the plan is not yet validated. If there are none, a check
    /// against the GPU's reference may do.
    ///
    /// The frame with the most findings is picked. A broken plan may find nothing anywhere, so the frame with the
    /// highest activity may be picked as well.
    pub fn first_frames(&self, stats: &[FrameStats], now: Instant) -> Vec<usize> {
        let fullest = stats.iter().position_max_by_key(|stats| stats.found).filter(|&i| stats[i].found > 0);
        let busiest = Some(FrameStats::busiest(stats));
        let is_wanted = |&i: &usize| {
            self.checks < FIRST_CALLS || stats[i].activity > ACTIVITY_RATIO * self.highest.activity || self.is_due(now)
        };
        fullest.into_iter().chain(busiest.filter(is_wanted)).dedup().collect()
    }

    /// The frame of a call to check once the plan is validated, if one is due. A low-discrepancy sequence spreads the
    /// samples over all positions in a batch.
    pub fn sample(&self, frames: usize, now: Instant) -> Option<usize> {
        let share = (self.checks as f64 * FRAC_1_SQRT_2).fract();
        self.is_due(now).then_some((share * frames as f64) as usize)
    }

    /// A frame that is far brighter, or has far more findings, than any checked one. fp16 fails on such outliers, which
    /// a sample may miss.
    pub fn extreme(&self, stats: &[FrameStats]) -> Option<usize> {
        let is_brighter = |&i: &usize| f64::from(stats[i].peak) > PEAK_RATIO * f64::from(self.highest.peak);
        let is_fuller = |&i: &usize| stats[i].found > FOUND_RATIO * self.highest.found;
        let brightest = stats.iter().position_max_by_key(|stats| stats.peak).filter(is_brighter);
        brightest.or(stats.iter().position_max_by_key(|stats| stats.found).filter(is_fuller))
    }

    /// Records the check of [`Self::first_frames`], which has just ended.
    pub fn record_first(&mut self, frames: impl IntoIterator<Item = FrameStats>, took: Duration, now: Instant) {
        frames.into_iter().for_each(|stats| self.highest.raise_to(stats));
        self.checks += 1;
        self.due = Some(now + PAUSE_FACTOR * took);
    }

    /// Records a sample, which has just ended. Its duration is capped, since a sample that had to load the reference
    /// must not put the next one off for minutes.
    pub fn record_sample(&mut self, stats: FrameStats, took: Duration, now: Instant) {
        self.highest.raise_to(stats);
        self.checks += 1;
        let charged = self.quickest.map_or(Duration::ZERO, |quickest| took.min(MAX_SLOWDOWN * quickest));
        self.quickest = Some(self.quickest.map_or(took, |quickest| quickest.min(took)));
        // After an early sample, the new pause is added to what is left of the old one.
        self.due = Some(self.due.map_or(now, |due| due.max(now)) + PAUSE_FACTOR * charged);
    }

    /// Makes a sample due at once.
    pub fn end_pause(&mut self) {
        self.due = None;
    }

    fn is_due(&self, now: Instant) -> bool {
        self.due.is_none_or(|due| now >= due)
    }
}

impl FrameStats {
    pub fn of(prediction: &Prediction, InputStats { peak, activity }: InputStats) -> Self {
        let found = match prediction {
            Prediction::Mask(mask) => mask.parts.iter().map(|part| part.runs.area() as usize).sum(),
            Prediction::Boxes(boxes) => boxes.len(),
            Prediction::Classes(_) | Prediction::Probabilities(_) => 0,
        };
        Self { found, peak, activity }
    }

    /// The position of the frame with the highest activity.
    pub fn busiest(frames: &[Self]) -> usize {
        frames.iter().position_max_by(|a, b| a.activity.total_cmp(&b.activity)).unwrap_or(0)
    }

    /// Sets each statistic to the higher of the two.
    fn raise_to(&mut self, other: Self) {
        self.found = self.found.max(other.found);
        self.peak = self.peak.max(other.peak);
        self.activity = self.activity.max(other.activity);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHECK: Duration = Duration::from_millis(6);

    #[test]
    fn checks_go_on_through_a_job_for_under_a_twentieth_of_its_time() {
        let mut schedule = CheckSchedule::default();
        let start = Instant::now();
        let mut now = start;
        let mut picked = Vec::new();
        for call in 0..1000 {
            now += Duration::from_millis(21);
            // The video grows ever brighter and fuller.
            let stats = [FrameStats { found: call * call, peak: 60 * call as u16, activity: 0.0 }; 21];
            if let Some(frame) = schedule.extreme(&stats).or(schedule.sample(stats.len(), now)) {
                now += CHECK;
                schedule.record_sample(stats[frame], CHECK, now);
                picked.push((call, frame));
            }
        }
        let share = (CHECK * picked.len() as u32).div_duration_f64(now - start);
        assert!((0.02..0.05).contains(&share), "{share}");
        assert!(picked.iter().map(|(_, frame)| *frame).sorted().dedup().eq(0..21));
        assert!(picked.iter().map(|(call, _)| call / 100).dedup().eq(0..10));
    }

    #[test]
    fn a_sample_that_had_to_plan_does_not_stop_the_others() {
        let mut schedule = CheckSchedule::default();
        let mut now = Instant::now();
        for took in [1000 * CHECK, CHECK, 1000 * CHECK] {
            schedule.record_sample(FrameStats::default(), took, now);
            now += Duration::from_secs(4);
            assert!(schedule.sample(1, now).is_some());
        }
    }

    #[test]
    fn a_long_empty_start_is_checked_only_where_something_shows() {
        let mut schedule = CheckSchedule::default();
        let now = Instant::now();
        let mut call = |stats: [(usize, f64); 3]| {
            let stats = stats.map(|(found, activity)| FrameStats { found, peak: 0, activity });
            let frames = schedule.first_frames(&stats, now);
            if !frames.is_empty() {
                schedule.record_first(frames.iter().map(|&frame| stats[frame]), CHECK, now);
            }
            frames
        };
        let quiet = [(0, 100.0), (0, 100.5), (0, 99.0)];
        assert_eq!((0..100).flat_map(|_| call(quiet)).collect_vec(), [1; FIRST_CALLS]);
        assert_eq!(call([(0, 100.0), (0, 100.0), (0, 130.0)]), [2]);
        assert_eq!(call([(7, 100.0), (3, 100.0), (0, 120.0)]), [0]);
        assert_eq!(call([(7, 100.0), (3, 100.0), (0, 150.0)]), [0, 2]);
    }

    #[test]
    fn a_frame_unlike_the_checked_ones_is_checked_before_a_sample_is_due() {
        let stats = |found, peak| FrameStats { found, peak, activity: 0.0 };
        let mut schedule = CheckSchedule::default();
        schedule.record_first([stats(100, 1000)], CHECK, Instant::now());
        let extreme = |last| schedule.extreme(&[stats(300, 1200), last]);
        assert_eq!([stats(0, 0), stats(500, 0), stats(0, 1300)].map(extreme), [None, Some(1), Some(1)]);
    }
}
