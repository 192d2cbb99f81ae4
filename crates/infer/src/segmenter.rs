//! The short way from stored frames to masks, for a card with none of an ensemble's steps: in batches, and with no
//! probabilities worked out.

use super::batch::{Batch, Frame, Intake, Item, Window};
use super::device::Device;
use super::gpu::Gpus;
use super::network::Network;
use super::{Bundle, FRAMES_RUN, Signature, cpu};
use anyhow::{Result, ensure};
use framelake_analysis::image::planes::Encoded;
use framelake_analysis::mask::{Mask, Runs, regions};
use itertools::Itertools;
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Bytes of input in one run, as floats. A CPU gains from a batch only while it fits its cache.
const CPU_BATCH_BYTES: usize = 256 << 10;
const GPU_BATCH_BYTES: usize = 32 << 20;

pub struct Segmenter {
    intake: Intake,
    device: Device,
    runner: Runner,
    /// Bytes of input in one run. It falls when the device runs out of memory.
    batch_bytes: AtomicUsize,
}

enum Runner {
    Cpu(Network),
    Gpus(Gpus),
}

impl Segmenter {
    pub fn load(bundle: &Bundle, signature: Signature, device: Device) -> Result<Self> {
        // Elsewhere each would run in another arithmetic, and the device is no part of a result's key.
        let (gpus, card) = (device.gpus()?, &bundle.card);
        ensure!(card.int8.is_none() || gpus == 0, "a card with [int8] runs only on the CPU: pass --device cpu");
        ensure!(!card.fp16 || gpus > 0, "a card with `fp16` runs only on a GPU, and this process has none");
        let bundle = bundle.in_precision()?;
        let (runner, batch_bytes) = match gpus {
            0 => (Runner::Cpu(Network::load(&bundle)?), CPU_BATCH_BYTES),
            gpus => (Runner::Gpus(Gpus::load(&bundle, &signature, device, gpus)?), GPU_BATCH_BYTES),
        };
        Ok(Self { intake: Intake { card: bundle.card, signature }, device, runner, batch_bytes: batch_bytes.into() })
    }

    /// Each thread takes one batch from its stored bytes to its runs, so one thread's decoding
    /// overlaps another's inference.
    pub fn segment(&self, frames: &[Encoded<'_>]) -> Result<Vec<Mask>> {
        let whole = |&frame: &Encoded<'_>| self.intake.whole(frame.0);
        let item = |&frame| Ok(Item { frame: Frame::Stored(frame), window: whole(&frame)? });
        let items = frames.iter().map(item).collect::<Result<Vec<_>>>()?;
        let batches = items.chunk_by(|a, b| a.frame.shape() == b.frame.shape()).flat_map(|alike| {
            alike.chunks(if self.intake.card.skip_empty.is_some() { 1 } else { self.batch_size(alike) })
        });
        let batches = batches.collect_vec().into_par_iter().with_max_len(1);
        let masks = batches.map(|batch| self.masks(batch)).collect::<Result<Vec<_>>>()?;
        Ok(masks.into_iter().flatten().collect())
    }

    fn masks(&self, frames: &[Item<'_>]) -> Result<Vec<Mask>> {
        let (card, shape) = (&self.intake.card, frames[0].frame.shape());
        let runs = match card.skip_empty {
            None => self.fit(frames)?,
            Some(skip) => vec![self.intake.open(frames[0].frame, |opened| {
                let item = |window: Window| Item { frame: Frame::Opened(opened), window };
                let run = |windows: Vec<Window>| self.fit(&windows.into_iter().map(item).collect_vec());
                skip.segment(&opened.planes, frames[0].window.clone(), run)
            })?],
        };
        FRAMES_RUN.fetch_add(frames.len() as u64, Ordering::Relaxed);
        let large = |runs: Runs| regions::without_small(runs, shape.width, card.min_area_of(0));
        Ok(runs.into_iter().map(|runs| Mask::plain(shape.width, shape.height, large(runs))).collect())
    }

    fn item_bytes(&self, item: &Item<'_>) -> usize {
        let table = match (&self.runner, item.frame) {
            (Runner::Gpus(_), Frame::Stored((shape, _))) => 1 << shape.bit_depth,
            _ => 0,
        };
        size_of::<f32>() * self.intake.signature.channels * (item.window.pixels() + table)
    }

    /// Shares the items out evenly, since a last batch of one would leave a GPU idle.
    fn batch_size(&self, items: &[Item<'_>]) -> usize {
        let most = (self.batch_bytes.load(Ordering::Relaxed) / self.item_bytes(&items[0])).max(1);
        self.intake.signature.batch.unwrap_or(items.len().div_ceil(items.len().div_ceil(most))).max(1)
    }

    /// Runs `items` in batches that the device's memory can hold.
    fn fit(&self, mut items: &[Item<'_>]) -> Result<Vec<Runs>> {
        let mut runs = Vec::new();
        while !items.is_empty() {
            let (batch, rest) = items.split_at(self.batch_size(items).min(items.len()));
            match self.run(&Batch { intake: &self.intake, items: batch }) {
                Err(error) if batch.len() > 1 && self.intake.signature.batch.is_none() && is_out_of_memory(&error) => {
                    let (half, bytes) = (batch.len() / 2, self.item_bytes(&batch[0]));
                    if self.batch_bytes.fetch_min(half * bytes, Ordering::Relaxed) > half * bytes {
                        tracing::warn!("{} ran out of memory: batches now have {half} frames", self.device);
                    }
                }
                outcome => {
                    runs.extend(outcome?);
                    items = rest;
                }
            }
        }
        Ok(runs)
    }

    fn run(&self, batch: &Batch<'_>) -> Result<Vec<Runs>> {
        match &self.runner {
            Runner::Cpu(network) => cpu::run(network, batch),
            Runner::Gpus(gpus) => gpus.run(batch),
        }
    }
}

/// ONNX Runtime has no code for it. These are the words of its arena, of CUDA, of cuDNN and cuBLAS, and of C++.
fn is_out_of_memory(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}").to_lowercase();
    ["failed to allocate memory", "out of memory", "alloc_failed", "allocation_failed", "bad_alloc"]
        .iter()
        .any(|words| text.contains(words))
}
