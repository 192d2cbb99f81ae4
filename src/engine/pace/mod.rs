//! Admission control for a label's segments: a session has as many in flight as keep its cores busy, and no more.
//!
//! A label computes a column, one segment at a time: a segment is a file of consecutive frames of one video. It passes
//! through three nested phases. It is `InFlight` from start to finish, `InMemory` while it holds its pixels, and
//! `Computing` while the cores work on them. A `Controller` limits the first two, from the times of recent segments.
//!
//! No fixed limit would do. A fast model on a distant store needs many segments on their way, while a slow one would
//! hoard segments that a cluster's other executors could be labelling.

mod controller;

pub use controller::Phase;

use crate::model::ModelRuntime;
use controller::{Controller, PhaseTimes};
use framelake_analysis::profile::{self, Stage};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, watch};

/// A GPU has four batches under way, which take about this many segments.
const SEGMENTS_PER_GPU: usize = 3;

/// Hands out a `Permit` for each segment, as the controller's limits allow.
#[derive(Debug)]
pub struct Pacer {
    max_segments: usize,
    models: Arc<ModelRuntime>,
    load: watch::Sender<Load>,
    /// A queue for each phase. DataFusion starts every unit at once, and only the first should wake at each change.
    queues: [Mutex<()>; 3],
}

/// The segments that a session is working on.
#[derive(Debug, Default)]
pub struct Load {
    controller: Controller,
    /// The number of segments in each phase.
    segments: [usize; 3],
    /// The number of tasks that have ended since the session began.
    pub finished: usize,
    last_change: Option<Instant>,
}

impl Load {
    fn count(&self, phase: Phase) -> usize {
        self.segments[phase as usize]
    }
}

impl Pacer {
    pub fn new(max_segments: Option<usize>, models: Arc<ModelRuntime>) -> Self {
        let max_segments = max_segments.unwrap_or(12 + 2 * rayon::current_num_threads());
        Self { max_segments, models, load: watch::Sender::default(), queues: Default::default() }
    }

    pub fn max_segments(&self) -> usize {
        self.max_segments
    }

    /// How many segments should be computing, so that the cores and GPUs still have work when one ends.
    pub fn min_segments(&self) -> usize {
        let for_cores = 2 + rayon::current_num_threads() / 4;
        (for_cores + SEGMENTS_PER_GPU * self.models.device.gpus_in_use()).min(self.max_segments)
    }

    /// Tells of each change of the load.
    pub fn subscribe(&self) -> watch::Receiver<Load> {
        self.load.subscribe()
    }

    /// Notes that all segments of a task have ended.
    pub fn finish_task(&self) {
        self.update(|load| load.finished += 1);
    }

    /// How many tasks, each of at most one full segment, a cluster's executor should take. It falls to
    /// `min_segments` when idle.
    pub fn wanted_tasks(&self, load: &Load) -> usize {
        self.limit(load, Phase::InFlight).min(load.count(Phase::InFlight) + self.min_segments())
    }

    /// Waits until one more segment may be in flight.
    pub async fn admit(&self, run_id: &str) -> Permit<'_> {
        let mut permit = Permit { pacer: self, entered: vec![], spent: PhaseTimes::default(), queued: Duration::ZERO };
        permit.enter(Phase::InFlight).await;
        permit.queued = Duration::ZERO;
        self.update(|load| {
            if load.controller.begin_run(run_id) && load.count(Phase::InFlight) == 1 {
                // The time profiled so far was spent on something other than this run.
                profile::take();
            }
        });
        permit
    }

    /// The most segments that may now be in a phase.
    fn limit(&self, load: &Load, phase: Phase) -> usize {
        load.controller.limit(phase, self.min_segments()..=self.max_segments)
    }

    /// Changes the load, after adding the time since the last change to the timers of `label --profile`.
    fn update(&self, change: impl FnOnce(&mut Load)) {
        self.load.send_modify(|load| {
            let passed = load.last_change.replace(Instant::now()).map(|then| then.elapsed()).unwrap_or_default();
            if load.count(Phase::InFlight) > 0 {
                let starved = if load.count(Phase::Computing) == 0 { passed } else { Duration::ZERO };
                profile::passed(Stage::Whole, passed);
                profile::passed(Stage::Storage, starved);
            }
            change(load)
        });
    }
}

/// One segment's place in the phases. Dropping the permit frees the place, and records how long each phase took.
pub struct Permit<'a> {
    pacer: &'a Pacer,
    /// When the segment entered each phase that it is in.
    entered: Vec<Instant>,
    spent: PhaseTimes,
    /// The time spent waiting for room in a later phase, which is no reason to admit more segments.
    queued: Duration,
}

impl Permit<'_> {
    /// Waits for room in `phase`, which must be the one just inside the segment's present phase.
    pub async fn enter(&mut self, phase: Phase) {
        let pacer = self.pacer;
        let arrived = Instant::now();
        let _head_of_queue = pacer.queues[phase as usize].lock().await;
        let has_room = |load: &Load| phase == Phase::Computing || load.count(phase) < pacer.limit(load, phase);
        drop(pacer.subscribe().wait_for(has_room).await);
        pacer.update(|load| load.segments[phase as usize] += 1);
        self.queued += arrived.elapsed();
        self.entered.push(Instant::now());
    }

    /// Leaves `phase`, and the phases nested inside it.
    pub fn leave(&mut self, phase: Phase) {
        self.pacer.update(|load| self.release(load, phase));
    }

    /// Takes the segment out of `phase` and those within it, and notes the time spent in each.
    fn release(&mut self, load: &mut Load, phase: Phase) {
        let first = (phase as usize).min(self.entered.len());
        for (i, entered) in (first..).zip(self.entered.drain(first..)) {
            self.spent[i] = entered.elapsed();
            load.segments[i] -= 1;
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.pacer.update(|load| {
            self.release(load, Phase::InFlight);
            let [in_flight, in_memory, computing] = self.spent;
            let times = [in_flight.saturating_sub(self.queued), in_memory, computing];
            tracing::trace!("{times:.1?} in each phase, with {:?} there", load.segments);
            load.controller.record(times);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelake_infer::DeviceContext;
    use framelake_infer::device::Device;
    use futures::FutureExt;

    fn pacer() -> Pacer {
        Pacer::new(Some(1000), Arc::new(ModelRuntime::new(DeviceContext::new(Device::Cpu, 0), None)))
    }

    /// The permits that a run gets without waiting.
    fn admit_all<'a>(pacer: &'a Pacer, run_id: &str) -> Vec<Permit<'a>> {
        std::iter::from_fn(|| pacer.admit(run_id).now_or_never()).collect()
    }

    /// Has the pacer take in a segment that was so many milliseconds at the store, and then so many at the cores.
    fn record(pacer: &Pacer, run_id: &str, fetch: u64, compute: u64) {
        pacer.update(|load| {
            load.controller.begin_run(run_id);
            load.controller.record([fetch + compute, fetch + compute, compute].map(Duration::from_millis));
        });
    }

    fn wanted_tasks(pacer: &Pacer) -> usize {
        pacer.wanted_tasks(&pacer.subscribe().borrow())
    }

    #[test]
    fn segments_are_admitted_up_to_the_limit_and_as_others_end() {
        let pacer = pacer();
        record(&pacer, "fast", 100, 100);
        let mut permits = admit_all(&pacer, "fast");
        assert_eq!(permits.len(), 3 * pacer.min_segments());
        assert_eq!(wanted_tasks(&pacer), permits.len());
        permits.pop();
        assert_eq!(admit_all(&pacer, "fast").len(), 1);
    }

    #[test]
    fn an_executor_holds_the_minimum_for_a_slow_model_even_after_a_fast_run() {
        let pacer = pacer();
        record(&pacer, "fast", 100, 100);
        assert_eq!(wanted_tasks(&pacer), pacer.min_segments());
        let permits = admit_all(&pacer, "slow");
        record(&pacer, "slow", 1, 10_000);
        assert_eq!(permits.len(), pacer.min_segments());
        assert_eq!(wanted_tasks(&pacer), pacer.min_segments());
        assert!(admit_all(&pacer, "slow").is_empty());
    }
}
