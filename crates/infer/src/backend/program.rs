//! The units of work of a device's queue. A [`Program`] runs batches of one shape, and an [`Item`] writes its input
//! into one slot of a batch and reads its result from it.
//!
//! A lane is an execution slot of the device, which runs one batch at a time. A row is one input of the ONNX graph, and
//! a run is one execution of the graph.

use crate::runtime::buffer::Buffer;
use crate::runtime::gpu::Gpu;
use crate::runtime::session::Output;
use anyhow::{Result, bail};
use async_task::Runnable;
use framelake_analysis::messages::describe;
use futures::FutureExt;
use futures::channel::oneshot;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// The most rows in one run of a graph, however small they are.
pub const MAX_ROWS: usize = 1024;

const PANICKED: &str = "framelake panicked while it ran the model";

/// A bound on the device memory that a model's programs may take. The runner lowers it after running out of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryLimit {
    /// The most that the rows of one run of a graph may cost together, by `Member::cost`. A run has at least one row.
    pub cost: usize,
    /// Whether preprocessing and postprocessing may run on the device, which takes memory for whole frames.
    pub fuses: bool,
}

/// The number and the size of the slots in a program's batches.
#[derive(Clone, Copy, Default)]
pub struct BatchLayout {
    /// The most items in a batch.
    pub count: usize,
    /// The bytes that one item takes in [`Buffers::samples`]. `tables` and `result` are its bytes in the other two.
    pub samples: usize,
    pub tables: usize,
    pub result: usize,
}

/// The host memory of one batch.
#[derive(Default)]
pub struct Buffers {
    /// The input pixels.
    pub samples: Buffer,
    /// Each frame's scaling tables, for a program that scales counts on the device.
    pub tables: Buffer,
    /// The masks or probabilities, for a program that postprocesses on the device.
    pub result: Buffer,
}

/// The outputs of one run of a model's graph, on the host.
pub struct GraphRun {
    pub rows: usize,
    pub outputs: Vec<Output>,
}

/// Runs a batch, given the lane's index, the buffers, and the number of filled slots.
type Run = dyn Fn(usize, &mut Buffers, usize) -> Result<Vec<GraphRun>> + Send + Sync;

/// A function that runs batches of one layout, with the sessions that it has captured.
pub struct Program {
    pub slots: BatchLayout,
    /// The limit under which a replacement for this program would take less memory, if there is one.
    retry_limit: Option<MemoryLimit>,
    run: Box<Run>,
    /// A failure that no frame can have caused. Later batches then fail at once, and do not each load the graph again.
    failure: OnceLock<RunFailure>,
}

/// The failure of a whole batch.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct RunFailure {
    message: String,
    pub is_out_of_memory: bool,
    /// The limit under which a retry would take less memory, if there is one.
    pub retry_limit: Option<MemoryLimit>,
}

/// The context of an error in making a session.
#[derive(Debug, thiserror::Error)]
#[error("the graph cannot be loaded on the GPU")]
pub struct LoadFailure;

/// One item's share of a batch that has run.
pub struct Slot<'a> {
    pub index: usize,
    /// The number of the GPU that ran the batch, or 0 on the CPU.
    pub gpu: usize,
    /// The item's share of [`Buffers::result`].
    pub result: &'a [u8],
    /// The graph's outputs for the whole batch.
    pub runs: &'a [GraphRun],
}

/// Writes an item's input, given its share of the samples and of the tables.
type Write = dyn Fn(&mut [u8], &mut [u8]) -> Result<()> + Send;
/// Receives an item's slot once its batch has run, or else its error.
type Finish = dyn FnOnce(Result<Slot<'_>>) + Send;

/// One input in the queue, as the two callbacks that write it and read its result.
pub struct Item {
    pub write: Box<Write>,
    pub finish: Box<Finish>,
}

impl MemoryLimit {
    pub const NONE: Self = Self { cost: usize::MAX, fuses: true };

    /// The tighter of two limits.
    pub fn within(self, other: Self) -> Self {
        Self { cost: self.cost.min(other.cost), fuses: self.fuses && other.fuses }
    }
}

impl Buffers {
    /// Grows the buffers to hold a batch. With a GPU, their memory is page-locked.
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

    /// Runs a batch whose first `filled` slots hold items. A panic becomes a failure.
    pub fn run(&self, lane: usize, buffers: &mut Buffers, filled: usize) -> Result<Vec<GraphRun>, RunFailure> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => catch_panic(|| (self.run)(lane, buffers, filled)).map_err(|error| self.fail(&error)),
        }
    }

    /// Makes an error the failure of a batch. A lack of memory or a failed load also marks the program as failed.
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
    /// An item, and the future of what `read` makes of its slot. Both closures run on worker threads.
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

/// Runs a future on rayon's threads. The thread that ends one step goes on with the next, while the frame is in its
/// cache.
pub async fn on_workers<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let schedule = |step: Runnable| rayon::spawn(|| _ = step.run());
    let (first, task) = async_task::spawn(AssertUnwindSafe(work).catch_unwind(), schedule);
    first.schedule();
    task.await.unwrap_or_else(|_| bail!(PANICKED))
}

/// Turns a panic into an error, since a panic on one of rayon's threads would end the process.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| bail!(PANICKED))
}

/// Recognises a failed allocation by its message, since ONNX Runtime has no error code for it. The phrases are those of
/// its arena, CUDA, cuDNN, cuBLAS and C++.
fn is_out_of_memory(message: &str) -> bool {
    let message = message.to_lowercase();
    ["failed to allocate memory", "out of memory", "alloc_failed", "allocation_failed", "bad_alloc"]
        .iter()
        .any(|words| message.contains(words))
}
