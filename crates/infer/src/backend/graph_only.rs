//! The batch program that runs only a model's own graph. The host preprocesses its floats, and postprocesses its
//! outputs.

use super::lanes::GpuNetwork;
use super::program::{BatchLayout, Buffers, GraphRun, MemoryLimit, Program};
use crate::model::Model;
use crate::runtime::session::Destination;
use std::sync::Arc;

/// The program of one ensemble member, for inputs of this size in batches of up to `rows`. Without `on_gpu`, it runs on
/// the CPU.
pub fn program(
    model: &Arc<Model>,
    member: usize,
    size: [usize; 2],
    rows: usize,
    on_gpu: Option<Arc<GpuNetwork>>,
) -> Program {
    let model = model.clone();
    let own = &model.members[member];
    let signature = own.signature;
    let row_length: usize = signature.dims(1, size).iter().product();
    // A lone item in a larger fixed batch has all of the buffer, and fills its first row.
    let rows_per_item = signature.batch.map_or(1, |fixed| fixed / rows);
    let slots =
        BatchLayout { count: rows, samples: rows_per_item * row_length * size_of::<f32>(), ..BatchLayout::default() };
    let can_shrink = rows > 1 && signature.batch.is_none();
    let retry_limit = can_shrink.then(|| MemoryLimit { cost: rows / 2 * own.cost(size), ..MemoryLimit::NONE });
    Program::new(slots, retry_limit, move |lane, Buffers { samples, .. }, filled| {
        // A GPU always runs a full batch, since a new shape is slow, and so does a graph of fixed batch size.
        let rows = if on_gpu.is_some() { rows } else { signature.batch.unwrap_or(filled) };
        let values: &mut [f32] =
            bytemuck::cast_slice_mut(&mut samples.bytes_mut()[..rows * row_length * size_of::<f32>()]);
        values[filled * row_length..].fill(0.0);
        let network = &model.members[member].network;
        let dims = signature.dims(rows, size);
        let outputs = match &on_gpu {
            Some(on_gpu) => {
                let results = network.feed(dims, values, |frames| on_gpu.run(lane, frames, Destination::Host))?;
                network.named_outputs(results)?
            }
            None => network.run(dims, values)?,
        };
        Ok(vec![GraphRun { rows, outputs }])
    })
}
