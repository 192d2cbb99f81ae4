//! How many segments a process has in hand: as many as keep its cores busy, and no more.
//!
//! A fixed number would do for neither end. A fast model on a distant store needs many on their way,
//! while a slow one would hoard segments that other executors could be labelling.

use framelake_analysis::profile::{self, Stage};
use framelake_infer::device;
use itertools::Itertools;
use std::collections::VecDeque;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, watch};

/// How many of the last segments set the pace.
const RECENT: usize = 16;
/// Segments arrive in bunches, so more must be on their way than an even flow would need.
const SLACK: f64 = 2.0;

/// A GPU has four batches under way, which take about this many segments.
const SEGMENTS_PER_GPU: usize = 3;

static MOST: OnceLock<usize> = OnceLock::new();

/// Replaces the usual limit. Only the first call counts.
pub fn allow(segments: usize) {
    MOST.get_or_init(|| segments);
}

pub fn most() -> usize {
    MOST.get().copied().unwrap_or(12 + 2 * rayon::current_num_threads())
}

/// How many should be at the cores, so that they have work at the end of one.
pub fn fewest() -> usize {
    (2 + rayon::current_num_threads() / 4 + SEGMENTS_PER_GPU * device::gpus_in_use()).min(most())
}

/// Each lies within the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    InHand,
    /// From the request for its pixels on. Only these take memory.
    InMemory,
    AtCores,
}

#[derive(Default)]
pub struct Pace {
    /// Of which the times are.
    run_id: String,
    /// Of each recent segment, its seconds in each phase.
    recent: VecDeque<[f64; 3]>,
    /// By phase.
    segments: [usize; 3],
    pub finished: usize,
    last_change: Option<Instant>,
}

static PACE: LazyLock<watch::Sender<Pace>> = LazyLock::new(Default::default);

pub fn watch() -> watch::Receiver<Pace> {
    PACE.subscribe()
}

impl Pace {
    fn count(&self, phase: Phase) -> usize {
        self.segments[phase as usize]
    }

    /// By Little's law, at least `fewest` are then at the cores on average.
    fn limit(&self, phase: Phase) -> usize {
        let quartile = |number: usize, time: &dyn Fn(&[f64; 3]) -> f64| {
            self.recent.iter().map(time).sorted_by(f64::total_cmp).nth(self.recent.len() * number / 4)
        };
        let at_cores = |times: &[f64; 3]| times[Phase::AtCores as usize];
        // Requests slow each other down. Going by the quicker ones, that does not call for yet more of them.
        let at_store = quartile(1, &|times| times[phase as usize] - at_cores(times));
        let stretch = at_store.zip(quartile(2, &at_cores)).map_or(0.0, |(store, cores)| SLACK * store / cores);
        // A segment that is only in hand costs little, so there a fraction of one is worth having.
        let rounding = if phase == Phase::InMemory { 0.5 } else { 0.9 };
        ((fewest() as f64 * (1.0 + stretch) + rounding) as usize).clamp(fewest(), most())
    }

    /// How many tasks an executor should hold. It returns to `fewest` as a job ends.
    pub fn tasks(&self) -> usize {
        self.limit(Phase::InHand).min(self.count(Phase::InHand) + fewest())
    }
}

fn change(apply: impl FnOnce(&mut Pace)) {
    PACE.send_modify(|pace| {
        let passed = pace.last_change.replace(Instant::now()).map(|then| then.elapsed()).unwrap_or_default();
        if pace.count(Phase::InHand) > 0 {
            profile::passed(Stage::Whole, passed);
            profile::passed(Stage::Storage, if pace.count(Phase::AtCores) == 0 { passed } else { Duration::ZERO });
        }
        apply(pace)
    });
}

/// One segment's way through the phases.
#[derive(Default)]
pub struct Turn {
    /// When it entered each phase that it is in.
    entered: Vec<Instant>,
    spent: [Duration; 3],
    /// For room in a later phase, which is no reason to take more segments.
    waited: Duration,
}

impl Turn {
    pub async fn take(run_id: &str) -> Self {
        let mut turn = Self::default();
        turn.enter(Phase::InHand).await;
        turn.waited = Duration::ZERO;
        change(|pace| {
            if pace.run_id != run_id {
                (pace.run_id, pace.recent) = (run_id.into(), VecDeque::new());
                if pace.count(Phase::InHand) == 1 {
                    // It was spent on something else.
                    profile::take();
                }
            }
        });
        turn
    }

    /// Waits for room in the next phase.
    pub async fn enter(&mut self, phase: Phase) {
        // Embedded, DataFusion starts every unit at once, and only the first should wake at each change.
        static QUEUES: [Mutex<()>; 3] = [const { Mutex::const_new(()) }; 3];
        let (arrived, _first) = (Instant::now(), QUEUES[phase as usize].lock().await);
        drop(watch().wait_for(|pace| phase == Phase::AtCores || pace.count(phase) < pace.limit(phase)).await);
        change(|pace| pace.segments[phase as usize] += 1);
        self.waited += arrived.elapsed();
        self.entered.push(Instant::now());
    }

    /// Leaves this phase, and those within it.
    pub fn leave(&mut self, phase: Phase) {
        change(|pace| self.leave_in(pace, phase));
    }

    fn leave_in(&mut self, pace: &mut Pace, phase: Phase) {
        for (i, entered) in (phase as usize..).zip(self.entered.drain((phase as usize).min(self.entered.len())..)) {
            self.spent[i] = entered.elapsed();
            pace.segments[i] -= 1;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        change(|pace| {
            pace.finished += usize::from(!self.entered.is_empty());
            self.leave_in(pace, Phase::InHand);
            let [in_hand, in_memory, at_cores] = self.spent;
            // One that was found finished says nothing of those that are not.
            if !at_cores.is_zero() {
                let spent = [in_hand.saturating_sub(self.waited), in_memory, at_cores];
                pace.recent.truncate(RECENT - 1);
                pace.recent.push_front(spent.map(|spent| spent.as_secs_f64()));
                tracing::trace!("{spent:.1?} in each phase, with {:?} there", pace.segments);
            }
        });
    }
}
