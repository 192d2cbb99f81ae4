//! A device's queues, and the programs that are loaded on its GPUs.

mod batcher;
mod graph_only;
pub mod lanes;
pub mod program;

use crate::Plan;
use crate::fused::Fused;
use crate::model::Model;
use crate::postprocess::Wanted;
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

/// A CPU is fastest with one frame on each core, but each run holds a network's activations. Cores
/// beyond this many help those runs instead of starting more.
const MAX_CPU_RUNS: usize = 8;
/// One batch is copied while the other is computed.
const LANES_PER_GPU: usize = 2;

/// A CPU gains from a batch only while its floats fit the cache.
const CPU_BATCH_COST: usize = 1 << 16;
/// It holds 16 frames of 1280x608.
const FP16_BATCH_COST: usize = 3 << 22;
const PLAIN_BATCH_COST: usize = FP16_BATCH_COST / 4;
/// A check has only one frame.
const REFERENCE_BATCH_COST: usize = 1 << 20;

/// A new program takes the GPU's memory from those that have been idle for this long, or are beyond this many.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CACHED_PROGRAMS: usize = 16;

/// Frames that are held decoded across several items share this many permits.
const DECODED_FRAME_PERMITS: usize = 4096;
/// On a GPU they may take this much together, since it needs many to fill a batch with their tiles.
const MAX_DECODED_BYTES: usize = 256 << 20;

/// Where items run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecutionMode {
    Cpu,
    Gpus(Plan),
    /// The plain graph on the first GPU, for checking a faster plan.
    Reference,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub mode: ExecutionMode,
    pub limit: MemoryLimit,
}

pub struct Backend {
    pub device: Device,
    /// The threads that ONNX Runtime adds to each model's session on the CPU.
    pub extra_threads: usize,
    cpu: Arc<Batcher>,
    /// The queue that all GPUs share, and the one for the reference.
    gpus: Option<[Arc<Batcher>; 2]>,
    /// The most recently used come last.
    programs: Mutex<Vec<(ProgramKey, Arc<Program>, Instant)>>,
    /// Programs for frames of different sizes share a network if they resize them alike.
    networks: Mutex<Vec<(NetworkKey, Weak<GpuNetwork>)>>,
    decoded_frames: Semaphore,
    has_tensorrt: OnceLock<bool>,
    pub frames_run: AtomicU64,
}

/// A program, with the queue that runs it.
pub struct Route {
    batcher: Arc<Batcher>,
    program: Arc<Program>,
}

#[derive(PartialEq)]
enum ProgramKind {
    GraphOnly { member: usize, size: [usize; 2] },
    Fused(Shape, Wanted),
}

/// These begin with the model's id.
type ProgramKey = (u64, Target, ProgramKind);
type NetworkKey = (u64, usize, ExecutionMode, [usize; 4]);

impl Target {
    /// With the batches that suit the place, as far as `limit` allows.
    pub fn new(mode: ExecutionMode, model: &Model, limit: MemoryLimit) -> Self {
        // Skipping leaves so few tiles that they would not fill a large batch.
        let share = if model.card.skip_empty.is_some() { 4 } else { 1 };
        let default = match mode {
            ExecutionMode::Cpu => MemoryLimit { cost: CPU_BATCH_COST, fuses: false },
            ExecutionMode::Gpus(plan) if plan.uses_fp16() => MemoryLimit { cost: FP16_BATCH_COST / share, fuses: true },
            ExecutionMode::Gpus(_) => MemoryLimit { cost: PLAIN_BATCH_COST / share, fuses: true },
            // With its steps on the host, the reference also checks those that run in graphs.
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

    /// Queues the items at once. Gives the future of their results, in their order.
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

    pub fn has_tensorrt(&self) -> bool {
        *self.has_tensorrt.get_or_init(|| match self.device {
            Device::Tensorrt => true,
            Device::Cuda => Device::Tensorrt.try_out().is_ok(),
            Device::Auto | Device::Cpu => false,
        })
    }

    /// Waits until a frame of this many bytes may be held decoded.
    pub async fn reserve_frame_memory(&self, bytes: usize) -> Result<SemaphorePermit<'_>> {
        let at_once =
            if self.has_gpus() { (MAX_DECODED_BYTES / bytes).max(2) } else { 2 * rayon::current_num_threads() };
        Ok(self.decoded_frames.acquire_many((DECODED_FRAME_PERMITS / at_once).max(1) as u32).await?)
    }

    /// Frees the GPUs' memory, but for the programs that are running.
    pub fn unload(&self) {
        drop(std::mem::take(&mut *self.programs.lock().expect("nothing panics under this lock")));
    }

    /// The route of a member's inputs of this size, with all other steps on the host.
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

    /// The route of whole frames, whose steps all run on a GPU.
    pub fn fused_route(&self, fused: &Arc<Fused>, target: Target) -> Result<Route> {
        self.route((fused.model.id, target, ProgramKind::Fused(fused.shape, fused.wanted)), || {
            let gpus = self.batcher(target.mode)?.gpus().cloned().collect_vec();
            fused.program(&gpus, |member, dims| self.network(&fused.model, member, dims, target.mode))
        })
    }

    fn batcher(&self, mode: ExecutionMode) -> Result<&Arc<Batcher>> {
        let [main, reference] = self.gpus.as_ref().context("this process has no GPU")?;
        Ok(if mode == ExecutionMode::Reference { reference } else { main })
    }

    fn route(&self, key: ProgramKey, make: impl FnOnce() -> Result<Program>) -> Result<Route> {
        let batcher = self.batcher(key.1.mode)?.clone();
        let mut programs = self.programs.lock().expect("nothing panics under this lock");
        // A failure stands while a job keeps meeting it, and a later job may try again.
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
