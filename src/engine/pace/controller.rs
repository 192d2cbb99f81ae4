//! Works out how many segments may be in each phase of labelling, from the times that recent ones took.
//!
//! A segment is a file of consecutive frames of one video. Its unit of work fetches its pixels, computes, and stores
//! the values in a sidecar file. The controller reads no clock, so tests can give it any times.

use itertools::Itertools;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

/// The number of recent segments whose times set the limits.
const WINDOW: usize = 16;
/// Segments arrive in bursts, so this many times more must be on their way than an even flow would need.
const SLACK: f64 = 2.0;

/// How far a segment has come. Each phase lies within the one before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    /// The segment's unit has started, and has not yet stored its sidecar.
    InFlight,
    /// The segment's pixels have been requested and not yet dropped. Only this phase takes memory.
    InMemory,
    /// The segment is being decoded and evaluated.
    Computing,
}

/// The time that one segment spent in each `Phase`.
pub type PhaseTimes = [Duration; 3];

/// The phase times of the current run's last segments, from which the limits follow.
#[derive(Debug, Default)]
pub struct Controller {
    /// The run that `recent` was measured on.
    run_id: String,
    /// The newest segment comes first.
    recent: VecDeque<PhaseTimes>,
}

impl Controller {
    /// Forgets the times of any other run, whose model may be far faster or slower. Returns true if the run is new.
    pub fn begin_run(&mut self, run_id: &str) -> bool {
        let is_new = self.run_id != run_id;
        if is_new {
            *self = Self { run_id: run_id.into(), recent: VecDeque::new() };
        }
        is_new
    }

    /// Takes in a finished segment. One that computed nothing says nothing of the others, and is ignored.
    pub fn record(&mut self, times: PhaseTimes) {
        if !times[Phase::Computing as usize].is_zero() {
            self.recent.truncate(WINDOW - 1);
            self.recent.push_front(times);
        }
    }

    /// The most segments to allow in a phase, within `bounds`. It follows Little's law, so that on average at least as
    /// many segments as the lower bound are computing.
    pub fn limit(&self, phase: Phase, bounds: RangeInclusive<usize>) -> usize {
        let computing = |times: &PhaseTimes| times[Phase::Computing as usize].as_secs_f64();
        // Requests slow each other down. Going by the quicker ones keeps that from calling for yet more requests.
        let at_store = self.quartile(1, |times| times[phase as usize].as_secs_f64() - computing(times));
        let at_cores = self.quartile(2, computing);
        let stretch = at_store.zip(at_cores).map_or(0.0, |(store, cores)| SLACK * store / cores);
        // A segment that is only in flight costs little, so in that phase a small fraction of one is rounded up.
        let rounding = if phase == Phase::InMemory { 0.5 } else { 0.9 };
        let (min, max) = bounds.into_inner();
        ((min as f64 * (1.0 + stretch) + rounding) as usize).clamp(min, max)
    }

    /// Quartile `number` of a measure of the recent segments, or None if there are none yet.
    fn quartile(&self, number: usize, seconds: impl Fn(&PhaseTimes) -> f64) -> Option<f64> {
        self.recent.iter().map(seconds).sorted_by(f64::total_cmp).nth(self.recent.len() * number / 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of a segment that is fetched, computed and stored in so many milliseconds.
    fn segment(fetch: u64, compute: u64, store: u64) -> PhaseTimes {
        [fetch + compute + store, fetch + compute, compute].map(Duration::from_millis)
    }

    fn after(segments: impl IntoIterator<Item = PhaseTimes>) -> Controller {
        let mut controller = Controller::default();
        controller.begin_run("first");
        segments.into_iter().for_each(|times| controller.record(times));
        controller
    }

    fn limits(controller: &Controller) -> [usize; 2] {
        [Phase::InFlight, Phase::InMemory].map(|phase| controller.limit(phase, 2..=14))
    }

    #[test]
    fn a_run_starts_at_the_lower_bound() {
        assert_eq!(limits(&after([])), [2, 2]);
    }

    #[test]
    fn a_slow_model_hoards_no_segments() {
        assert_eq!(limits(&after([segment(5, 1000, 5); 16])), [2, 2]);
    }

    #[test]
    fn the_limits_follow_littles_law_with_twice_the_slack() {
        // In flight: 2 * (1 + 2 * 150 / 100). In memory: 2 * (1 + 2 * 100 / 100).
        assert_eq!(limits(&after([segment(100, 100, 50); 16])), [8, 6]);
    }

    #[test]
    fn a_fraction_of_a_segment_is_rounded_up_only_where_it_takes_no_memory() {
        assert_eq!(limits(&after([segment(5, 100, 0); 16])), [3, 2]);
    }

    #[test]
    fn a_distant_store_reaches_the_upper_bound_and_no_more() {
        assert_eq!(limits(&after([segment(300, 1, 300)])), [14, 14]);
    }

    #[test]
    fn requests_that_slow_each_other_down_call_for_no_more() {
        let congested = [segment(2000, 100, 0); 11];
        assert_eq!(limits(&after(congested.into_iter().chain([segment(50, 100, 0); 5]))), [4, 4]);
    }

    #[test]
    fn only_the_last_sixteen_segments_count() {
        let quick = [segment(0, 100, 0); 100];
        assert_eq!(limits(&after(quick.into_iter().chain([segment(100, 100, 0); 11]))), [2, 2]);
        assert_eq!(limits(&after(quick.into_iter().chain([segment(100, 100, 0); 12]))), [6, 6]);
    }

    #[test]
    fn segments_that_were_found_finished_are_ignored() {
        assert_eq!(limits(&after([segment(0, 100, 0)].into_iter().chain([segment(0, 0, 300); 16]))), [2, 2]);
    }

    #[test]
    fn a_new_run_forgets_the_last() {
        let mut controller = after([segment(300, 1, 300)]);
        assert!(!controller.begin_run("first"));
        assert_eq!(limits(&controller), [14, 14]);
        assert!(controller.begin_run("second"));
        assert_eq!(limits(&controller), [2, 2]);
    }
}
