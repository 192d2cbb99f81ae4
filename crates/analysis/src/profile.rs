//! Where this process's time goes, stage by stage, for `label --profile`.

use serde::{Deserialize, Serialize};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A stage of computing a column for a segment, which is a chunk of consecutive frames and the unit of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The time in which segments were in progress, but all of them were waiting for the store.
    Storage,
    /// Hashing and parsing what was read.
    Checking,
    Decoding,
    Scaling,
    Model,
    Masks,
    /// The time in which any segment was in progress. The other stages are parts of this one.
    Whole,
}

/// The time that one stage took.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spent {
    /// The time summed over the cores, or the runs of a model, that work side by side.
    pub seconds: f64,
    /// `seconds` over the number of those cores or runs: how long the stage would take if it kept them all busy.
    pub wall_seconds: f64,
}

/// The time that each stage took.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Profile {
    /// The times, indexed by `Stage`, up to the last stage that took any.
    stages: Vec<Spent>,
}

/// The time that this process has recorded since the last [`take`].
static UNREPORTED: Mutex<Profile> = Mutex::new(Profile { stages: Vec::new() });

/// Runs `work` and records its CPU time on this thread, which leaves out the time for which others had the core.
pub fn timed<T>(stage: Stage, work: impl FnOnce() -> T) -> T {
    let before = thread_seconds();
    let outcome = work();
    let seconds = thread_seconds() - before;
    record(stage, Spent { seconds, wall_seconds: seconds / rayon::current_num_threads() as f64 });
    outcome
}

/// The CPU time that this thread has used.
fn thread_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `clock_gettime` writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Runs `work`, one of the `runs` that a model can have at once, and records its wall time, since it may work on other
/// threads or on a GPU.
pub fn timed_run<T>(runs: usize, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let outcome = work();
    let seconds = started.elapsed().as_secs_f64();
    record(Stage::Model, Spent { seconds, wall_seconds: seconds / runs as f64 });
    outcome
}

/// Records time that passed for all cores.
pub fn passed(stage: Stage, time: Duration) {
    let wall_seconds = time.as_secs_f64();
    record(stage, Spent { seconds: wall_seconds * rayon::current_num_threads() as f64, wall_seconds });
}

/// Adds to the time that the next [`take`] returns.
fn record(stage: Stage, spent: Spent) {
    UNREPORTED.lock().expect("nothing panics under this lock").add(stage as usize, spent);
}

/// Returns the time that was recorded since the last call, and starts again from nothing.
pub fn take() -> Profile {
    std::mem::take(&mut UNREPORTED.lock().expect("nothing panics under this lock"))
}

impl Profile {
    pub fn of(&self, stage: Stage) -> Spent {
        self.stages.get(stage as usize).copied().unwrap_or_default()
    }

    fn add(&mut self, stage: usize, spent: Spent) {
        self.stages.resize(self.stages.len().max(stage + 1), Spent::default());
        self.stages[stage].seconds += spent.seconds;
        self.stages[stage].wall_seconds += spent.wall_seconds;
    }
}

impl<'a> std::iter::Sum<&'a Self> for Profile {
    fn sum<I: Iterator<Item = &'a Self>>(profiles: I) -> Self {
        let mut total = Self::default();
        profiles.flat_map(|profile| profile.stages.iter().enumerate()).for_each(|(i, &spent)| total.add(i, spent));
        total
    }
}
