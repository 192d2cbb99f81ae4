//! The batch program of the fused path: it runs the preprocessing graph, each ensemble member's graph and the
//! postprocessing graph in order, on one lane of a GPU.
//!
//! A lane runs one batch at a time. A branch is a member's inputs of one size in a batch, and a run is one execution of
//! the member's graph on some of them.

use super::Fused;
use super::output::ScoreType;
use crate::backend::lanes::{GpuNetwork, LaneSessions};
use crate::backend::program::{Buffers, GraphRun, Program};
use crate::runtime::gpu::Gpu;
use crate::runtime::session::{Destination, dims_of};
use crate::{Plan, Task};
use anyhow::{Context, Result};
use itertools::Itertools;
use ort::value::{DynValue, TensorRef, TensorRefMut};
use std::sync::Arc;

/// The sessions of all graphs that a batch goes through.
struct FusedSessions {
    fused: Arc<Fused>,
    input: LaneSessions,
    /// The member's graph for each branch.
    networks: Vec<Arc<GpuNetwork>>,
    output: LaneSessions,
}

impl Fused {
    /// Builds the program. `gpus` has the GPU of each lane, and `network` gives a member's graph for batches of some
    /// dimensions.
    pub fn program(
        self: &Arc<Self>,
        gpus: &[Gpu],
        network: impl Fn(usize, [usize; 4]) -> Result<Arc<GpuNetwork>>,
    ) -> Result<Program> {
        let networks = self.branches.iter().map(|branch| {
            network(branch.member, self.model.members[branch.member].signature.dims(branch.rows_per_run, branch.size))
        });
        let sessions = FusedSessions {
            fused: self.clone(),
            input: LaneSessions::new(gpus),
            networks: networks.try_collect()?,
            output: LaneSessions::new(gpus),
        };
        Ok(Program::new(self.slots, Some(self.retry_limit()), move |lane, buffers, filled| {
            sessions.run(lane, buffers, filled)
        }))
    }
}

impl FusedSessions {
    /// Runs a batch. A segmenter's results go into `buffers`, and other models' outputs are returned.
    fn run(&self, lane: usize, buffers: &mut Buffers, filled: usize) -> Result<Vec<GraphRun>> {
        let segments = self.fused.model.card.task == Task::Segment;
        let mut inputs = self.run_input_graph(lane, buffers, filled)?.into_iter();
        let mut on_host = Vec::new();
        let mut on_device = Vec::new();
        for (branch, network) in self.fused.branches.iter().zip(&self.networks) {
            let mut scores = Vec::new();
            for input in inputs.by_ref().take(branch.runs()) {
                if segments {
                    scores.extend(network.run(lane, &input, Destination::Device)?);
                } else {
                    let results = network.run(lane, &input, Destination::Host)?;
                    let outputs = network.member().network.named_outputs(results)?;
                    on_host.push(GraphRun { rows: branch.rows_per_run, outputs });
                }
            }
            on_device.push(scores);
        }
        if segments {
            self.run_output_graph(lane, &on_device, buffers)?;
        }
        Ok(on_host)
    }

    /// Preprocesses the batch, and returns the input of each run, still on the GPU.
    fn run_input_graph(&self, lane: usize, buffers: &mut Buffers, filled: usize) -> Result<Vec<DynValue>> {
        let slots = self.fused.slots;
        // Empty slots are zeroed, since what another program has left in them could index beyond the tables.
        let samples = &mut buffers.samples.bytes_mut()[..slots.count * slots.samples];
        samples[filled * slots.samples..].fill(0);
        let counts = TensorRef::from_array_view((self.fused.counts_dims(), bytemuck::cast_slice::<u8, u16>(samples)))?;
        let mut inputs = vec![counts.into_dyn()];
        if slots.tables > 0 {
            let tables: &mut [f32] =
                bytemuck::cast_slice_mut(&mut buffers.tables.bytes_mut()[..slots.count * slots.tables]);
            tables[filled * slots.tables / size_of::<f32>()..].fill(0.0);
            inputs.push(TensorRef::from_array_view(([tables.len()], &*tables))?.into_dyn());
        }
        let outputs = (0..self.fused.branches.iter().map(|branch| branch.runs()).sum()).collect_vec();
        let load = |gpu: &Gpu| gpu.load_graph(self.fused.input_graph()?, Plan::Plain);
        let inputs = inputs.iter().map(|input| &**input).collect_vec();
        self.input.with(lane, load, |session| session.run(&inputs, &outputs, Destination::Device))
    }

    /// Postprocesses the batch into the result buffer. `scores` has the outputs of each branch's runs.
    fn run_output_graph(&self, lane: usize, scores: &[Vec<DynValue>], buffers: &mut Buffers) -> Result<()> {
        let score_type = |runs: &Vec<DynValue>| {
            let element = runs[0].dtype().tensor_type().context("the graph's output is no tensor")?;
            anyhow::Ok((ort::sys::ONNXTensorElementDataType::from(element) as i32, dims_of(&runs[0])))
        };
        let load = |gpu: &Gpu| {
            let score_types: Vec<ScoreType> = scores.iter().map(score_type).try_collect()?;
            gpu.load_graph(self.fused.output_graph(&score_types)?, Plan::Plain)
        };
        let dims = self.fused.result_dims();
        let bytes = &mut buffers.result.bytes_mut()[..self.fused.slots.count * self.fused.slots.result];
        let result = match self.fused.thresholds_in_graph() {
            true => TensorRefMut::from_array_view_mut((dims, bytes))?.into_dyn(),
            false => TensorRefMut::from_array_view_mut((dims, bytemuck::cast_slice_mut::<u8, f32>(bytes)))?.into_dyn(),
        };
        let inputs = scores.iter().flatten().collect_vec();
        self.output.with(lane, load, |session| session.run(&inputs, &[0], Destination::Buffer(result))).map(drop)
    }
}
