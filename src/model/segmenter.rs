//! From stored frames to masks, on all cores.

use super::device::Device;
use super::network::Network;
use super::{Bundle, Card, Signature, input};
use crate::image::scale::Table;
use crate::image::{Image, Shape, planes};
use crate::mask::threshold::runs_above;
use crate::mask::{Mask, regions};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// Bytes of input in one run. A CPU gains from a batch only while it fits its cache.
const CPU_BATCH_BYTES: usize = 256 << 10;
const GPU_BATCH_BYTES: usize = 32 << 20;

/// A frame as the lake stores it.
pub type Encoded<'a> = (Shape, &'a [u8]);

pub struct Segmenter {
    card: Card,
    signature: Signature,
    device: Device,
    network: Network,
    /// Bytes of input in one run. It falls when the device runs out of memory.
    batch_bytes: AtomicUsize,
}

/// A failure that is the device's, so other frames would fail too.
#[derive(Debug, thiserror::Error)]
#[error("the device {0} failed")]
pub struct DeviceFailure(Device);

static FRAMES_RUN: AtomicU64 = AtomicU64::new(0);

/// How many frames this process has put through any model.
pub fn frames_run() -> u64 {
    FRAMES_RUN.load(Ordering::Relaxed)
}

thread_local! {
    static SCRATCH: RefCell<(Box<Table>, Vec<f32>)> = RefCell::new((Box::new([0.0; 1 << 16]), Vec::new()));
}

impl Segmenter {
    pub fn load(bundle: Bundle, signature: Signature, device: Device) -> Result<Self> {
        let network = Network::load(&bundle, device)?;
        let batch_bytes = AtomicUsize::new(if device == Device::Cpu { CPU_BATCH_BYTES } else { GPU_BATCH_BYTES });
        Ok(Self { card: bundle.card, signature, device, network, batch_bytes })
    }

    /// Each thread takes one batch from its stored bytes to its runs, so one thread's decoding
    /// overlaps another's inference.
    pub fn segment(&self, frames: &[Encoded<'_>]) -> Result<Vec<Mask>> {
        let mut batches = Vec::new();
        for alike in frames.chunk_by(|a, b| a.0 == b.0) {
            let (height, width) = self.accept(alike[0].0)?;
            batches.extend(alike.chunks(self.batch_frames(height, width)).map(|batch| (batch, height, width)));
        }
        let masks =
            batches.into_par_iter().with_max_len(1).map(|(batch, height, width)| self.fit(batch, height, width));
        Ok(masks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn frame_bytes(&self, height: usize, width: usize) -> usize {
        size_of::<f32>() * self.signature.channels * height * width
    }

    fn batch_frames(&self, height: usize, width: usize) -> usize {
        let fitting = self.batch_bytes.load(Ordering::Relaxed) / self.frame_bytes(height, width);
        self.signature.batch.unwrap_or(fitting).max(1)
    }

    /// Runs `frames` in batches that the device's memory can hold.
    fn fit(&self, mut frames: &[Encoded<'_>], height: usize, width: usize) -> Result<Vec<Mask>> {
        let mut masks = Vec::new();
        while !frames.is_empty() {
            let (batch, rest) = frames.split_at(self.batch_frames(height, width).min(frames.len()));
            match self.run(batch, height, width) {
                Err(error) if batch.len() > 1 && self.signature.batch.is_none() && is_out_of_memory(&error) => {
                    let bytes = batch.len() / 2 * self.frame_bytes(height, width);
                    if self.batch_bytes.fetch_min(bytes, Ordering::Relaxed) > bytes {
                        tracing::warn!(
                            "{} ran out of memory: batches now have {} frames",
                            self.device,
                            batch.len() / 2
                        );
                    }
                }
                outcome => {
                    masks.extend(outcome?);
                    frames = rest;
                }
            }
        }
        Ok(masks)
    }

    /// The padded size of a frame, if the model may be run on it.
    fn accept(&self, shape: Shape) -> Result<(usize, usize)> {
        if let Some(bits) = self.card.bit_depth {
            ensure!(
                bits == shape.bit_depth,
                "the model's card asks for {bits}-bit frames, but this one has {} bits",
                shape.bit_depth
            );
        }
        self.signature.padded(shape.height as usize, shape.width as usize)
    }

    fn decode(&self, &(shape, data): &Encoded<'_>) -> Result<Image> {
        let image = planes::decode(shape, data)?;
        if usize::from(shape.channels) <= self.signature.channels {
            return Ok(image);
        }
        image.to_grey().context("the frame is in colour, but the graph takes one channel")
    }

    fn run(&self, batch: &[Encoded<'_>], height: usize, width: usize) -> Result<Vec<Mask>> {
        let slots = self.signature.batch.unwrap_or(batch.len());
        let size = self.signature.channels * height * width;
        let scores = SCRATCH.with_borrow_mut(|(table, tensor)| {
            tensor.resize(slots * size, 0.0);
            tensor[batch.len() * size..].fill(0.0);
            for (frame, share) in batch.iter().zip(tensor.chunks_exact_mut(size)) {
                input::fill(&self.decode(frame)?, &self.card, &self.signature, width, table, share);
            }
            let scores = self.network.run(self.signature.dims(slots, height, width), tensor);
            if self.device == Device::Cpu { scores } else { scores.context(DeviceFailure(self.device)) }
        })?;
        FRAMES_RUN.fetch_add(batch.len() as u64, Ordering::Relaxed);
        let scores = scores.per_pixel(slots, height, width)?;
        batch
            .iter()
            .zip(scores.chunks_exact(height * width))
            .map(|(&(shape, _), scores)| self.to_mask(shape, scores, width))
            .collect()
    }

    fn to_mask(&self, shape: Shape, scores: &[f32], padded_width: usize) -> Result<Mask> {
        let rows =
            scores.chunks_exact(padded_width).take(shape.height as usize).map(|row| &row[..shape.width as usize]);
        let mut runs = runs_above(rows, self.card.score_threshold(), self.card.valid_scores())?;
        if let Some(min_area) = self.card.min_area {
            runs = regions::without_small(&runs, shape.width, min_area);
        }
        Ok(Mask::plain(shape.width, shape.height, runs))
    }
}

/// ONNX Runtime has no code for it. These are the words of its arena, of CUDA, of cuDNN and cuBLAS, and of C++.
fn is_out_of_memory(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}").to_lowercase();
    ["failed to allocate memory", "out of memory", "alloc_failed", "allocation_failed", "bad_alloc"]
        .iter()
        .any(|words| text.contains(words))
}
