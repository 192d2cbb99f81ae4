//! Runs a batch on a GPU: bytes go there and come back, in pinned memory, and the graph does the rest.
//!
//! Threads fill and read their own buffers, and take a session only to run it.

use super::batch::{Batch, Conversion, Frame};
use super::device::{Device, DeviceFailure, Placement};
use super::graph::ends::{MASKS, STARTS, TABLES, plane_names};
use super::pool::Pool;
use super::{Bundle, Signature};
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::Runs;
use framelake_analysis::mask::threshold::runs_of_ones;
use framelake_analysis::profile::{Stage, timed, timed_run};
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::value::Tensor;
use std::sync::Mutex;

/// Sessions on each GPU. One batch is copied while the other is computed.
const IN_FLIGHT: usize = 2;

pub struct Gpus {
    device: Device,
    /// An arena, so a batch's buffers are those of an earlier one.
    pinned: Mutex<Allocator>,
    /// Each with its GPU's number.
    sessions: Pool<(usize, Session)>,
}

struct Buffers {
    planes: Vec<(&'static str, Tensor<u8>)>,
    tables: Tensor<f32>,
    starts: Tensor<i32>,
    masks: Tensor<u8>,
}

/// A plane as it is, or with none, ones.
struct Copied<'a>(Option<&'a [u8]>);

impl Conversion<u8> for Copied<'_> {
    fn one(&self, sample: usize) -> u8 {
        self.0.map_or(1, |plane| plane[sample])
    }

    fn many(&self, first: usize, values: &mut [u8]) {
        match self.0 {
            Some(plane) => values.copy_from_slice(&plane[first..first + values.len()]),
            None => values.fill(1),
        }
    }
}

impl Gpus {
    pub fn load(bundle: &Bundle, signature: &Signature, device: Device, gpus: usize) -> Result<Self> {
        let bundle = bundle.rewritten(|graph| graph.add_ends(&bundle.card, signature))?;
        let ((_folder, path), mut sessions) = (bundle.unpack()?, Vec::new());
        for i in 0..IN_FLIGHT * gpus {
            let engines = (device == Device::Tensorrt).then(|| bundle.engine_folder(i)).transpose()?;
            let placement = Placement { gpu: i % gpus, fp16: bundle.card.fp16, engines };
            let session = device.session_builder(&placement, 0)?.commit_from_file(&path);
            sessions.push((placement.gpu, session.context("ONNX Runtime cannot load the graph")?));
        }
        let pinned = MemoryInfo::new(AllocationDevice::CUDA_PINNED, 0, AllocatorType::Device, MemoryType::CPUOutput)?;
        ensure!(pinned.is_cpu_accessible(), "this ONNX Runtime does not let the CPU fill pinned memory");
        let plain = MemoryInfo::new(AllocationDevice::CPU, 0, AllocatorType::Arena, MemoryType::Default)?;
        let pinned = Mutex::new(Allocator::new(&sessions[0].1, if device == Device::Cpu { plain } else { pinned })?);
        Ok(Self { device, pinned, sessions: Pool::new(sessions) })
    }

    pub fn run(&self, batch: &Batch<'_>) -> Result<Vec<Runs>> {
        let mut buffers = self.fill(batch)?;
        let run = |(gpu, session): &mut (usize, Session)| {
            tracing::debug!("GPU {gpu} takes a batch of {}", batch.items.len());
            timed_run(self.sessions.size(), || buffers.run(session))
        };
        self.sessions.with(run).context(DeviceFailure(self.device))?;
        let shares = batch.items.iter().zip(buffers.masks.extract_tensor().1.chunks_exact(batch.window().pixels()));
        timed(Stage::Masks, || shares.map(|(item, share)| runs_of_ones(item.kept(share))).collect())
    }

    /// It is all zeros.
    fn allocate<T>(&self, dims: &[usize]) -> Result<Tensor<T>>
    where
        T: ort::value::PrimitiveTensorElementType + std::fmt::Debug,
    {
        let pinned = self.pinned.lock().expect("nothing panics under this lock");
        Tensor::new(&pinned, dims.to_vec()).context(DeviceFailure(self.device))
    }

    fn fill(&self, batch: &Batch<'_>) -> Result<Buffers> {
        let (signature, shape) = (&batch.intake.signature, batch.items[0].frame.shape());
        let depth = signature.channels.min(shape.channels.into());
        let size = depth * batch.window().pixels();
        let names = plane_names(batch.intake.card.pad);
        let mut planes =
            names.map(|name| Ok((name, self.allocate(&batch.dims(depth))?))).collect::<Result<Vec<_>>>()?;
        let (mut entries, mut offsets) = (vec![0.0], Vec::new());
        // The tiles of one frame share its tables.
        let frames = if matches!(batch.items[0].frame, Frame::Opened(_)) { 1 } else { batch.slots() };
        for (slot, item) in batch.items.iter().enumerate() {
            batch.intake.open(item.frame, |opened| {
                timed(Stage::Scaling, || {
                    let sources = [Some(opened.planes.low), Some(opened.planes.high), None];
                    for ((_, tensor), source) in planes.iter_mut().zip(sources) {
                        let share = &mut tensor.extract_tensor_mut().1[slot * size..][..size];
                        for channel in 0..depth {
                            batch.write(opened.planes.shape, &item.window, channel, &Copied(source), share);
                        }
                    }
                    for (channel, table) in opened.tables.iter().enumerate() {
                        if slot < frames {
                            offsets.push(entries.len() as i32 - *opened.counts.start() as i32);
                            entries.extend(&table[opened.counts.clone()]);
                        } else {
                            offsets.push(offsets[channel]);
                        }
                    }
                });
                Ok(())
            })?;
        }
        // TensorRT builds its engine anew for a size that it has not met, so the length does not follow the content.
        let length = entries.len().max(1 + ((frames * signature.channels) << shape.bit_depth));
        let mut tables = self.allocate(&[length])?;
        tables.extract_tensor_mut().1[..entries.len()].copy_from_slice(&entries);
        let mut starts = self.allocate(&signature.arrange(batch.slots(), signature.channels, 1, 1))?;
        starts.extract_tensor_mut().1[..offsets.len()].copy_from_slice(&offsets);
        Ok(Buffers { planes, tables, starts, masks: self.allocate(&[batch.slots() * batch.window().pixels()])? })
    }
}

impl Buffers {
    fn run(&mut self, session: &mut Session) -> Result<()> {
        let mut binding = session.create_binding()?;
        self.planes.iter().try_for_each(|(name, plane)| binding.bind_input(*name, plane))?;
        binding.bind_input(TABLES, &self.tables)?;
        binding.bind_input(STARTS, &self.starts)?;
        binding.bind_output(MASKS, &mut self.masks)?;
        // A run waits for its own stream. `synchronize_outputs` would wait for the other batch too.
        session.run_binding(&binding)?;
        Ok(())
    }
}
