//! What all queries and labels (runs that compute a column) of one session share.
//!
//! A label works on one segment, a file of consecutive frames of one video, at a time. Each segment's receipt reports
//! on the work.

use super::guard::{CrashGuard, Isolation};
use super::memory::QueryMemory;
use super::pace::Pacer;
use crate::model::ModelRuntime;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// A session's models, memory pool, admission control and crash guard.
#[derive(Debug)]
pub struct Resources {
    /// Tells the executors of a cluster apart in a run's receipts.
    pub worker_id: String,
    pub models: Arc<ModelRuntime>,
    pub memory: QueryMemory,
    /// Limits how many segments are in flight.
    pub pacer: Pacer,
    /// Without a guard, every segment runs in this process, for as long as it takes.
    pub guard: Option<CrashGuard>,
    pub totals: LabelTotals,
}

impl Resources {
    pub fn new(
        models: ModelRuntime,
        memory_bytes: Option<u64>,
        max_segments: Option<usize>,
        isolation: Option<Isolation>,
    ) -> Arc<Self> {
        let models = Arc::new(models);
        Arc::new(Self {
            worker_id: uuid::Uuid::new_v4().to_string(),
            memory: QueryMemory::new(memory_bytes),
            pacer: Pacer::new(max_segments, models.clone()),
            guard: isolation.map(CrashGuard::new),
            totals: LabelTotals::default(),
            models,
        })
    }
}

/// What a session's labels have stored so far, for an executor's metrics.
#[derive(Debug, Default)]
pub struct LabelTotals {
    pub segments: AtomicU64,
    pub frames: AtomicU64,
    pub failed_frames: AtomicU64,
}
