//! Progress events, by which long work tells a session's owner how far it has come.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// What a task is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Ingest,
    Label,
    Tune,
    Finetune,
    Export,
    Report,
    Simulate,
    Verify,
}

impl Activity {
    /// What its progress counts.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Verify => "bytes",
            Self::Finetune => "epochs",
            _ => "frames",
        }
    }
}

/// The state of one task, sent as it starts, after each change, and as it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProgressEvent {
    /// Tells apart the tasks that report to one listener.
    pub task: u64,
    pub activity: Activity,
    pub done: u64,
    /// The total is None until it is known, which for an ingest is never.
    pub total: Option<u64>,
    /// This event is the task's last, whether the task has succeeded or not.
    pub is_last: bool,
}

/// Receives the progress events of all tasks. The default drops them.
#[derive(Clone)]
pub struct ProgressListener {
    on_event: Arc<dyn Fn(ProgressEvent) + Send + Sync>,
    is_live: bool,
    tasks_started: Arc<AtomicU64>,
}

impl ProgressListener {
    /// Makes a listener that passes each event to `on_event`, which is called from any thread and must not block.
    /// `is_live` says that someone watches the events as they come, which makes it worth asking the store often for a
    /// cluster's progress.
    pub fn new(is_live: bool, on_event: impl Fn(ProgressEvent) + Send + Sync + 'static) -> Self {
        Self { on_event: Arc::new(on_event), is_live, tasks_started: Arc::default() }
    }

    /// Announces a new task, and gives the handle through which it reports.
    pub fn start(&self, activity: Activity) -> Progress {
        let task = self.tasks_started.fetch_add(1, Ordering::Relaxed);
        let first = ProgressEvent { task, activity, done: 0, total: None, is_last: false };
        (self.on_event)(first);
        Progress(Arc::new(RunningTask { listener: self.clone(), state: Mutex::new(first) }))
    }
}

impl Default for ProgressListener {
    fn default() -> Self {
        Self::new(false, |_| {})
    }
}

/// One task's handle for reporting. The task ends when its last clone is dropped.
#[derive(Clone)]
pub struct Progress(Arc<RunningTask>);

impl Progress {
    pub fn set_total(&self, total: u64) {
        self.0.update(|state| state.total = Some(total));
    }

    pub fn set_done(&self, done: u64) {
        self.0.update(|state| state.done = done);
    }

    pub fn advance(&self, amount: u64) {
        self.0.update(|state| state.done += amount);
    }

    /// Whether someone watches this task's events as they come.
    pub fn is_live(&self) -> bool {
        self.0.listener.is_live
    }
}

struct RunningTask {
    listener: ProgressListener,
    state: Mutex<ProgressEvent>,
}

impl RunningTask {
    /// Changes the task's state, and sends it to the listener. The event is sent under the lock, so that a task's
    /// events arrive in order.
    fn update(&self, change: impl FnOnce(&mut ProgressEvent)) {
        let Ok(mut state) = self.state.lock() else { return };
        change(&mut state);
        (self.listener.on_event)(*state);
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        self.update(|state| state.is_last = true);
    }
}
