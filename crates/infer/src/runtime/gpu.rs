//! A handle to one GPU, which loads ONNX Runtime sessions with the CUDA and TensorRT options of each plan.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider.

use super::session::{BoundSession, configured, cpu_builder};
use crate::graph::Graph;
use crate::{Bundle, Plan};
use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, sys};
use ort::ep::cuda::ConvAlgorithmSearch;
use ort::ep::{CUDA, TensorRT};
use ort::session::builder::SessionBuilder;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// One NVIDIA GPU, or for tests the CPU in its place.
#[derive(Clone)]
pub struct Gpu {
    /// The GPU's index among those that `CUDA_VISIBLE_DEVICES` leaves.
    pub number: usize,
    /// `None` if the CPU emulates the GPU.
    pub(super) context: Option<Arc<CudaContext>>,
}

impl Gpu {
    /// Opens every visible GPU, and fails if there is none.
    pub fn all() -> Result<Vec<Self>> {
        // SAFETY: the call only tries to load the driver's library, which the provider would load too.
        ensure!(unsafe { sys::is_culib_present() }, "NVIDIA's driver, libcuda.so.1, was not found");
        let count = CudaContext::device_count().context("CUDA's driver finds no GPU")?;
        ensure!(count > 0, "CUDA's driver finds no GPU");
        let open = |number: usize| {
            let context = CudaContext::new(number).with_context(|| format!("GPU {number} cannot be opened"))?;
            Ok(Self { number, context: Some(context) })
        };
        (0..count as usize).map(open).collect()
    }

    /// A GPU for tests, whose sessions run on the CPU.
    pub fn emulated(number: usize) -> Self {
        Self { number, context: None }
    }

    /// Makes this GPU the target of the current thread's CUDA calls.
    pub fn bind(&self) -> Result<()> {
        Ok(self.context.iter().try_for_each(|context| context.bind_to_thread())?)
    }

    /// Loads a model's graph. `number` picks the TensorRT engine cache, so sessions that exist at once need different
    /// ones.
    pub fn load(&self, bundle: &Bundle, plan: Plan, number: usize) -> Result<BoundSession> {
        let (_folder, path) = bundle.unpack()?;
        let engines = plan.uses_tensorrt().then(|| bundle.engine_folder(plan, number)).transpose()?;
        let session = self.builder(plan, engines.as_deref())?.commit_from_file(path);
        Ok(BoundSession::new(session.context("ONNX Runtime cannot load the graph")?, self.cuda_number()))
    }

    /// Loads a graph that framelake has built in memory.
    pub fn load_graph(&self, graph: Graph, plan: Plan) -> Result<BoundSession> {
        let session = self.builder(plan, None)?.commit_from_memory(&graph.into_bytes())?;
        Ok(BoundSession::new(session, self.cuda_number()))
    }

    /// CUDA's device id, or `None` if the CPU emulates the GPU.
    fn cuda_number(&self) -> Option<usize> {
        self.context.as_ref().map(|_| self.number)
    }

    /// The session options of a plan. `engines` is the folder of TensorRT's engine cache.
    fn builder(&self, plan: Plan, engines: Option<&Path>) -> Result<SessionBuilder> {
        let builder = cpu_builder(0)?;
        let Some(gpu) = self.cuda_number() else { return Ok(builder) };
        let cuda = CUDA::default().with_device_id(gpu as i32);
        let cuda = match plan {
            // Without TF32, the provider also rules out tensor cores for fp16. The heuristic search would cost float32
            // a third of its speed.
            Plan::Fp16 | Plan::Fp16Fused => cuda
                .with_tf32(true)
                .with_prefer_nhwc(true)
                .with_conv_algorithm_search(ConvAlgorithmSearch::Heuristic)
                .with_fuse_conv_bias(plan == Plan::Fp16Fused),
            _ => cuda.with_tf32(false),
        };
        let mut providers = vec![cuda.build().error_on_failure()];
        if plan.uses_tensorrt() {
            let mut tensorrt = TensorRT::default().with_device_id(gpu as i32).with_fp16(plan.uses_fp16());
            if let Some(folder) = engines {
                tensorrt = tensorrt.with_engine_cache(true).with_engine_cache_path(folder.display());
            }
            providers.insert(0, tensorrt.build().error_on_failure());
        }
        configured(builder.with_execution_providers(providers))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {}", self.number)?;
        match self.context.as_ref().and_then(|context| context.name().ok().zip(context.compute_capability().ok())) {
            Some((name, (major, minor))) => write!(f, " ({name}, compute capability {major}.{minor})"),
            None => Ok(()),
        }
    }
}
