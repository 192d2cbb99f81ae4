//! GPU sessions for the lanes of a queue, where a lane runs one batch at a time. Each lane loads its own session when
//! it first needs it, and runs it on one input shape.
//!
//! ONNX Runtime plans every convolution again whenever a session's input changes shape, which takes seconds.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider. A card is the TOML file that
//! describes a model's preprocessing and postprocessing.

use super::program::{LoadFailure, catch_panic};
use crate::model::{Member, Model};
use crate::runtime::gpu::Gpu;
use crate::runtime::session::{BoundSession, Destination};
use crate::{Bundle, Plan};
use anyhow::{Context, Result};
use itertools::Itertools;
use ort::value::DynValue;
use std::sync::{Arc, Mutex};

/// A lazily loaded session of one graph for each lane.
pub struct LaneSessions {
    lanes: Vec<(Gpu, Mutex<Option<BoundSession>>)>,
}

/// An ensemble member's graph on the GPUs, under one plan and for batches of one shape.
pub struct GpuNetwork {
    model: Arc<Model>,
    member: usize,
    plan: Plan,
    dims: [usize; 4],
    /// The constant second input of a DETR.
    pixel_mask: Option<DynValue>,
    /// The cache of [`Self::bundle`].
    bundle: Mutex<Option<Bundle>>,
    sessions: LaneSessions,
}

impl LaneSessions {
    /// `gpus` has the GPU of each lane.
    pub fn new(gpus: &[Gpu]) -> Self {
        Self { lanes: gpus.iter().map(|gpu| (gpu.clone(), Mutex::new(None))).collect() }
    }

    /// Calls `run` with a lane's session, which `load` makes on the first call.
    pub fn with<T>(
        &self,
        lane: usize,
        load: impl FnOnce(&Gpu) -> Result<BoundSession>,
        run: impl FnOnce(&mut BoundSession) -> Result<T>,
    ) -> Result<T> {
        let (gpu, session) = &self.lanes[lane];
        gpu.bind()?;
        let mut slot = session.lock().map_err(|_| anyhow::anyhow!("an earlier run on {gpu} panicked"))?;
        let session = slot.take().map_or_else(|| catch_panic(|| load(gpu)).context(LoadFailure), Ok)?;
        run(slot.insert(session))
    }
}

impl GpuNetwork {
    pub fn new(model: &Arc<Model>, member: usize, plan: Plan, dims: [usize; 4], gpus: &[Gpu]) -> Result<Self> {
        let pixel_mask = model.members[member].network.pixel_mask(dims)?;
        let sessions = LaneSessions::new(gpus);
        Ok(Self { model: model.clone(), member, plan, dims, pixel_mask, bundle: Mutex::new(None), sessions })
    }

    pub fn member(&self) -> &Member {
        &self.model.members[self.member]
    }

    /// The graph as rewritten for the plan. The first lane to ask does the rewriting.
    fn bundle(&self) -> Result<Bundle> {
        let member = self.member();
        let mut slot = self.bundle.lock().map_err(|_| anyhow::anyhow!("an earlier change to the graph panicked"))?;
        let make = || member.bundle.for_gpu(self.plan, &member.network.all_input_dims(self.dims)?);
        let bundle = slot.take().map_or_else(make, Ok)?;
        Ok(slot.insert(bundle).clone())
    }

    /// Runs a batch on a lane, and returns the outputs that the card reads.
    pub fn run(&self, lane: usize, frames: &DynValue, destination: Destination<'_>) -> Result<Vec<DynValue>> {
        let load = |gpu: &Gpu| {
            tracing::debug!("GPU {} loads the plan {} for batches of {:?}", gpu.number, self.plan, self.dims);
            gpu.load(&self.bundle()?, self.plan, lane)
        };
        let inputs = [frames].into_iter().chain(&self.pixel_mask).collect_vec();
        self.sessions.with(lane, load, |session| session.run(&inputs, &self.member().network.outputs, destination))
    }
}
