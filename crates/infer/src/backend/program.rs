//! What the batcher runs: a program takes batches of one shape, and an item fills one slot of a batch.

use crate::runtime::buffer::Buffer;
use crate::runtime::gpu::Gpu;
use crate::runtime::session::Output;
use anyhow::{Result, bail};
use async_task::Runnable;
use framelake_analysis::words::describe;
use futures::FutureExt;
use futures::channel::oneshot;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// The most rows in one run of a graph, however small they are.
pub const MAX_ROWS: usize = 1024;

const PANICKED: &str = "framelake panicked while it ran the model";

/// A bound on the memory of a device that a model's programs may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryLimit {
    /// The most that the rows of one run of a graph may cost together. A run has at least one.
    pub cost: usize,
    /// Whether a whole frame's steps may run on the device.
    pub fuses: bool,
}

/// The form of a program's batches.
#[derive(Clone, Copy, Default)]
pub struct BatchLayout {
    /// The most items in a batch.
    pub count: usize,
    /// The bytes that one item takes in each buffer.
    pub samples: usize,
    pub tables: usize,
    pub result: usize,
}

#[derive(Default)]
pub struct Buffers {
    pub samples: Buffer,
    pub tables: Buffer,
    pub result: Buffer,
}

/// The outputs of one run of a model's graph, on the host.
pub struct GraphRun {
    pub rows: usize,
    pub outputs: Vec<Output>,
}

/// It takes the number of a lane, the buffers, and how many of their slots are filled.
type Run = dyn Fn(usize, &mut Buffers, usize) -> Result<Vec<GraphRun>> + Send + Sync;

pub struct Program {
    pub slots: BatchLayout,
    /// The limit under which its successor would take less memory, if there is one.
    retry_limit: Option<MemoryLimit>,
    run: Box<Run>,
    /// After a failure that no frame can have caused, its other batches fail at once, and do not each load it again.
    failure: OnceLock<RunFailure>,
}

/// The failure of a whole batch.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct RunFailure {
    message: String,
    pub is_out_of_memory: bool,
    pub retry_limit: Option<MemoryLimit>,
}

/// The context of an error in making a session.
#[derive(Debug, thiserror::Error)]
#[error("the graph cannot be loaded on the GPU")]
pub struct LoadFailure;

/// One item's share of a batch that has run.
pub struct Slot<'a> {
    pub index: usize,
    /// The number of the GPU that ran it, or 0.
    pub gpu: usize,
    pub result: &'a [u8],
    pub runs: &'a [GraphRun],
}

/// It takes the item's share of the samples and of the tables.
type Write = dyn Fn(&mut [u8], &mut [u8]) -> Result<()> + Send;
type Finish = dyn FnOnce(Result<Slot<'_>>) + Send;

pub struct Item {
    pub write: Box<Write>,
    pub finish: Box<Finish>,
}

impl MemoryLimit {
    pub const NONE: Self = Self { cost: usize::MAX, fuses: true };

    pub fn within(self, other: Self) -> Self {
        Self { cost: self.cost.min(other.cost), fuses: self.fuses && other.fuses }
    }
}

impl Buffers {
    /// With a GPU, their memory is page-locked.
    pub fn reserve(&mut self, slots: BatchLayout, gpu: Option<&Gpu>) -> Result<()> {
        self.samples.reserve(slots.count * slots.samples, gpu)?;
        self.tables.reserve(slots.count * slots.tables, gpu)?;
        self.result.reserve(slots.count * slots.result, gpu)
    }
}

impl Program {
    pub fn new(
        slots: BatchLayout,
        retry_limit: Option<MemoryLimit>,
        run: impl Fn(usize, &mut Buffers, usize) -> Result<Vec<GraphRun>> + Send + Sync + 'static,
    ) -> Self {
        Self { slots, retry_limit, run: Box::new(run), failure: OnceLock::new() }
    }

    pub fn run(&self, lane: usize, buffers: &mut Buffers, filled: usize) -> Result<Vec<GraphRun>, RunFailure> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => catch_panic(|| (self.run)(lane, buffers, filled)).map_err(|error| self.fail(&error)),
        }
    }

    pub fn fail(&self, error: &anyhow::Error) -> RunFailure {
        let message = describe(error);
        let failure =
            RunFailure { is_out_of_memory: is_out_of_memory(&message), message, retry_limit: self.retry_limit };
        if failure.is_out_of_memory || error.is::<LoadFailure>() {
            self.failure.get_or_init(|| failure.clone());
        }
        failure
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }
}

impl Item {
    /// Also gives the future of what `read` makes of its slot. Both closures run on worker threads.
    pub fn new<T: Send + 'static>(
        write: impl Fn(&mut [u8], &mut [u8]) -> Result<()> + Send + 'static,
        read: impl FnOnce(Slot<'_>) -> Result<T> + Send + 'static,
    ) -> (Self, impl Future<Output = Result<T>>) {
        let (sender, receiver) = oneshot::channel();
        let item = Self {
            write: Box::new(move |samples, tables| catch_panic(|| write(samples, tables))),
            finish: Box::new(|slot| drop(sender.send(slot.and_then(|slot| catch_panic(|| read(slot)))))),
        };
        (item, async { receiver.await? })
    }
}

/// Has the worker threads drive `work`. The one that ends a step goes on with the next, while the frame is in its cache.
pub async fn on_workers<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let schedule = |step: Runnable| rayon::spawn(|| _ = step.run());
    let (first, task) = async_task::spawn(AssertUnwindSafe(work).catch_unwind(), schedule);
    first.schedule();
    task.await.unwrap_or_else(|_| bail!(PANICKED))
}

/// A panic on one of rayon's threads would end the process.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| bail!(PANICKED))
}

/// ONNX Runtime has no code for it. These are the words of its arena, of CUDA, of cuDNN and cuBLAS, and of C++.
fn is_out_of_memory(message: &str) -> bool {
    let message = message.to_lowercase();
    ["failed to allocate memory", "out of memory", "alloc_failed", "allocation_failed", "bad_alloc"]
        .iter()
        .any(|words| message.contains(words))
}
