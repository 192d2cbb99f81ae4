//! A device's batch queues, and its cache of the programs that are loaded on GPUs.
//!
//! A program runs batches of one model and one shape. The pipeline asks the [`Backend`] for a [`Route`] to a program,
//! and submits items to the route.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider. A member is one ONNX graph of an
//! ensemble, or a model's only graph.

mod batcher;
mod graph_only;
pub mod lanes;
pub mod program;

use crate::Plan;
use crate::fused::Fused;
use crate::model::Model;
use crate::postprocess::PredictionKind;
use crate::runtime::device::{Device, StartedDevice};
use anyhow::{Context, Result};
use batcher::Batcher;
use framelake_analysis::image::Shape;
use itertools::Itertools;
use lanes::GpuNetwork;
use program::{Item, MAX_ROWS, MemoryLimit, Program};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, SemaphorePermit};

/// The most batches that a CPU runs at once. One frame on each core is fastest, but each run holds a network's
/// activations, so further cores become intra-op threads.
const MAX_CPU_RUNS: usize = 8;
/// A GPU runs two batches at once, so that one is copied while the other is computed.
const LANES_PER_GPU: usize = 2;

/// The size of a CPU's batch, in the pixels of `Member::cost`. A CPU gains from a batch only while it fits the cache.
const CPU_BATCH_COST: usize = 1 << 16;
/// The size of a GPU's batch in fp16, which holds 16 frames of 1280x608.
const FP16_BATCH_COST: usize = 3 << 22;
const PLAIN_BATCH_COST: usize = FP16_BATCH_COST / 4;
/// The size of a batch in [`ExecutionMode::Reference`], which is small since a validation has only one frame.
const REFERENCE_BATCH_COST: usize = 1 << 20;

/// Loading a new program evicts those that are not in use and have been idle for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this many programs, the least recently used is evicted however recent it is.
const MAX_CACHED_PROGRAMS: usize = 16;

/// Frames that are held decoded across several items share this many permits.
const DECODED_FRAME_PERMITS: usize = 4096;
/// With a GPU, the most memory for decoded frames. A GPU needs many frames to fill a batch with their tiles.
const MAX_DECODED_BYTES: usize = 256 << 20;

/// Where and how items run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecutionMode {
    Cpu,
    /// On any GPU, under this plan.
    Gpus(Plan),
    /// The float32 graph on the first GPU, as the reference for validating a faster plan.
    Reference,
}

/// An execution mode, with the bound on its batches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub mode: ExecutionMode,
    pub limit: MemoryLimit,
}

/// A started device, which all models of a framelake session share.
pub struct Backend {
    pub device: Device,
    /// The intra-op threads that ONNX Runtime adds to each model's session on the CPU.
    pub extra_threads: usize,
    cpu: Arc<Batcher>,
    /// The queue that all GPUs share, and the one for the reference.
    gpus: Option<[Arc<Batcher>; 2]>,
    /// The cached GPU programs with the time of their last use, the most recent last.
    programs: Mutex<Vec<(ProgramKey, Arc<Program>, Instant)>>,
    /// The live GPU sessions. Programs for frames of different sizes share one if they resize them alike.
    networks: Mutex<Vec<(NetworkKey, Weak<GpuNetwork>)>>,
    /// Bounds the frames that are held decoded.
    decoded_frames: Semaphore,
    has_tensorrt: OnceLock<bool>,
    pub frames_run: AtomicU64,
}

/// A program, with the queue that runs it.
pub struct Route {
    batcher: Arc<Batcher>,
    program: Arc<Program>,
}

/// What a cached program runs: one member's graph on preprocessed floats, or all steps on frames of one shape.
#[derive(PartialEq)]
enum ProgramKind {
    GraphOnly { member: usize, size: [usize; 2] },
    Fused(Shape, PredictionKind),
}

/// The model's id, the target and the kind of program.
type ProgramKey = (u64, Target, ProgramKind);
/// The model's id, the member's index, the mode and the dimensions of a batch.
type NetworkKey = (u64, usize, ExecutionMode, [usize; 4]);

impl Target {
    /// The target with the default batch size of `mode`, as far as `limit` allows.
    pub fn new(mode: ExecutionMode, model: &Model, limit: MemoryLimit) -> Self {
        // Skipping leaves so few tiles that they would not fill a large batch.
        let share = if model.card.skip_empty.is_some() { 4 } else { 1 };
        let default = match mode {
            ExecutionMode::Cpu => MemoryLimit { cost: CPU_BATCH_COST, fuses: false },
            ExecutionMode::Gpus(plan) if plan.uses_fp16() => MemoryLimit { cost: FP16_BATCH_COST / share, fuses: true },
            ExecutionMode::Gpus(_) => MemoryLimit { cost: PLAIN_BATCH_COST / share, fuses: true },
            // The reference preprocesses and postprocesses on the host, so it also validates the fused graphs.
            ExecutionMode::Reference => MemoryLimit { cost: REFERENCE_BATCH_COST, fuses: false },
        };
        Self { mode, limit: default.within(limit) }
    }
}

impl Route {
    /// The most items in one batch.
    pub fn capacity(&self) -> usize {
        self.program.slots.count
    }

    /// Queues the items at once, and returns the future of their results, in their order.
    pub fn submit<F: Future>(&self, items: Vec<(Item, F)>) -> impl Future<Output = Vec<F::Output>> + use<F> {
        let (items, mut futures): (_, Vec<_>) = items.into_iter().unzip();
        self.batcher.submit(&self.program, items);
        async move {
            // Awaiting the last item first spares the caller a wake-up for each of the others.
            let mut results = Vec::with_capacity(futures.len());
            while let Some(future) = futures.pop() {
                results.push(future.await);
            }
            results.reverse();
            results
        }
    }

    /// Queues one item, and returns the future of its result.
    pub fn submit_one<F>(&self, (item, future): (Item, F)) -> F {
        self.batcher.submit(&self.program, vec![item]);
        future
    }
}

impl Backend {
    pub fn new(StartedDevice { device, gpus }: &StartedDevice) -> Result<Self> {
        let threads = rayon::current_num_threads();
        // Beside a GPU the CPU only checks single frames, for which others wait.
        let runs = if gpus.is_empty() { threads.min(MAX_CPU_RUNS) } else { 1 };
        let lanes = gpus.iter().cycle().take(LANES_PER_GPU * gpus.len()).cloned().collect_vec();
        let queues = || anyhow::Ok([Batcher::for_gpus("GPU", &lanes)?, Batcher::for_gpus("reference", &gpus[..1])?]);
        Ok(Self {
            device: *device,
            extra_threads: threads - runs,
            cpu: Batcher::for_cpu(runs),
            gpus: (!gpus.is_empty()).then(queues).transpose()?,
            programs: Mutex::default(),
            networks: Mutex::default(),
            decoded_frames: Semaphore::new(DECODED_FRAME_PERMITS),
            has_tensorrt: OnceLock::new(),
            frames_run: AtomicU64::new(0),
        })
    }

    pub fn has_gpus(&self) -> bool {
        self.gpus.is_some()
    }

    pub fn gpu_count(&self) -> usize {
        self.gpus.as_ref().map_or(0, |[main, _]| main.gpus().count() / LANES_PER_GPU)
    }

    /// Whether TensorRT can be used. On CUDA, the first call runs a self-test, which takes seconds.
    pub fn has_tensorrt(&self) -> bool {
        *self.has_tensorrt.get_or_init(|| match self.device {
            Device::Tensorrt => true,
            Device::Cuda => Device::Tensorrt.self_test().is_ok(),
            Device::Auto | Device::Cpu => false,
        })
    }

    /// Waits until a frame of this many bytes may be held decoded. Dropping the permit frees its share.
    pub async fn reserve_frame_memory(&self, bytes: usize) -> Result<SemaphorePermit<'_>> {
        let at_once =
            if self.has_gpus() { (MAX_DECODED_BYTES / bytes).max(2) } else { 2 * rayon::current_num_threads() };
        Ok(self.decoded_frames.acquire_many((DECODED_FRAME_PERMITS / at_once).max(1) as u32).await?)
    }

    /// Empties the program cache, which frees the GPU memory of all programs that are not running.
    pub fn unload(&self) {
        drop(std::mem::take(&mut *self.programs.lock().expect("nothing panics under this lock")));
    }

    /// The route that runs only a member's graph, on inputs of this size. All other steps stay on the host.
    pub fn graph_route(&self, model: &Arc<Model>, member: usize, size: [usize; 2], target: Target) -> Result<Route> {
        let own = &model.members[member];
        let fitting = (target.limit.cost / own.cost(size)).clamp(1, MAX_ROWS);
        if target.mode == ExecutionMode::Cpu {
            // A matrix product rounds by the size of its batch. So that a job always gives the same numbers, a CPU's
            // batches have frames of only one call, and probabilities are worked out one row at a time.
            let rows = if model.is_direct() { own.signature.batch.unwrap_or(fitting) } else { 1 };
            return Ok(Route {
                batcher: self.cpu.clone(),
                program: graph_only::program(model, member, size, rows, None).into(),
            });
        }
        let rows = own.fixed_batch().unwrap_or(fitting);
        self.route((model.id, target, ProgramKind::GraphOnly { member, size }), || {
            let network = self.network(model, member, own.signature.dims(rows, size), target.mode)?;
            Ok(graph_only::program(model, member, size, rows, Some(network)))
        })
    }

    /// The route for whole frames, whose preprocessing and postprocessing also run on a GPU.
    pub fn fused_route(&self, fused: &Arc<Fused>, target: Target) -> Result<Route> {
        self.route((fused.model.id, target, ProgramKind::Fused(fused.shape, fused.wanted)), || {
            let gpus = self.batcher(target.mode)?.gpus().cloned().collect_vec();
            fused.program(&gpus, |member, dims| self.network(&fused.model, member, dims, target.mode))
        })
    }

    /// The GPU queue of a mode.
    fn batcher(&self, mode: ExecutionMode) -> Result<&Arc<Batcher>> {
        let [main, reference] = self.gpus.as_ref().context("this process has no GPU")?;
        Ok(if mode == ExecutionMode::Reference { reference } else { main })
    }

    /// The route to the cached program with this key. On a miss, `make` builds the program, and idle ones are evicted.
    fn route(&self, key: ProgramKey, make: impl FnOnce() -> Result<Program>) -> Result<Route> {
        let batcher = self.batcher(key.1.mode)?.clone();
        let mut programs = self.programs.lock().expect("nothing panics under this lock");
        // A failed program stays cached while a job keeps asking for it, and then expires so that a later job may try
        // again.
        programs.retain(|(_, program, used)| !program.has_failed() || used.elapsed() < IDLE_TIMEOUT);
        let program = match programs.iter().position(|(other, ..)| *other == key) {
            Some(position) => programs.remove(position).1,
            None => {
                let program = Arc::new(make()?);
                programs.retain(|(_, program, used)| used.elapsed() < IDLE_TIMEOUT || Arc::strong_count(program) > 1);
                let surplus = (programs.len() + 1).saturating_sub(MAX_CACHED_PROGRAMS);
                programs.drain(..surplus);
                program
            }
        };
        programs.push((key, program.clone(), Instant::now()));
        Ok(Route { batcher, program })
    }

    /// A member's GPU sessions for batches of these dimensions, shared with any live program that has them.
    fn network(
        &self,
        model: &Arc<Model>,
        member: usize,
        dims: [usize; 4],
        mode: ExecutionMode,
    ) -> Result<Arc<GpuNetwork>> {
        let key = (model.id, member, mode, dims);
        let mut networks = self.networks.lock().expect("nothing panics under this lock");
        networks.retain(|(_, network)| network.strong_count() > 0);
        if let Some(network) =
            networks.iter().find(|(other, _)| *other == key).and_then(|(_, network)| network.upgrade())
        {
            return Ok(network);
        }
        let plan = if let ExecutionMode::Gpus(plan) = mode { plan } else { Plan::Plain };
        let gpus = self.batcher(mode)?.gpus().cloned().collect_vec();
        let network = Arc::new(GpuNetwork::new(model, member, plan, dims, &gpus)?);
        networks.push((key, Arc::downgrade(&network)));
        Ok(network)
    }
}
