//! Calibration for int8 quantisation: finds each layer's range of activations, by running the float32 graph on frames.

use super::backend::program::{Item, MemoryLimit};
use super::backend::{Backend, ExecutionMode, Target};
use super::graph::Ranges;
use super::model::Model;
use super::preprocess::canvas::Canvas;
use super::preprocess::tta::TtaTransform;
use super::preprocess::volume::frame_size;
use super::preprocess::window::Window;
use super::runtime::device::{Device, StartedDevice};
use super::{Bundle, Card, Input, Signature};
use anyhow::{Result, ensure};
use futures::future::join_all;
use itertools::Itertools;
use std::sync::Arc;

/// Computes the `[int8]` table for a model's card (its TOML description): the minimum and maximum of each quantisable
/// convolution's input and output over `frames`.
pub fn calibrate(bundle: &Bundle, signature: Signature, frames: &[Input]) -> Result<Ranges> {
    let mut layers = Vec::new();
    let probe = bundle.rewritten(|graph| graph.output_layer_ranges().map(|names| layers = names))?;
    let probe = Bundle { card: Card { output_name: None, ..probe.card }, ..probe };
    let backend = Backend::new(&StartedDevice { device: Device::Cpu, gpus: vec![] })?;
    let model = Arc::new(Model::load(&probe, &[signature], backend.extra_threads)?);
    let extremes = |frame: &Input| {
        let layout = model.layouts(frame_size(frame.shape()))?.remove(0);
        let route = backend.graph_route(
            &model,
            0,
            layout.padded,
            Target::new(ExecutionMode::Cpu, &model, MemoryLimit::NONE),
        )?;
        let item = || {
            let frame = frame.clone();
            let model = model.clone();
            let write = move |samples: &mut [u8], _: &mut [u8]| {
                let canvas = Canvas::new(&model.members[0], &frame.open(&model)?, layout.placement)?;
                canvas.write(
                    &Window::tile([0; 2], layout.padded),
                    TtaTransform::default(),
                    bytemuck::cast_slice_mut(samples),
                )
            };
            Item::new(write, |slot| Ok(slot.runs[0].outputs[0].values().to_vec()))
        };
        // A fixed batch is filled with copies of the frame, since blank rows would enter the ranges.
        anyhow::Ok(route.submit(std::iter::repeat_with(item).take(signature.batch.unwrap_or(1)).collect()))
    };
    let futures: Vec<_> = frames.iter().map(extremes).try_collect()?;
    let mut ranges = vec![[0f32; 4]; layers.len()];
    for extremes in futures::executor::block_on(join_all(futures)).into_iter().flatten() {
        let extremes = extremes?;
        ensure!(extremes.iter().all(|value| value.is_finite()), "a layer gave a value that is NaN or infinite");
        for (range, found) in ranges.iter_mut().zip(extremes.as_chunks::<4>().0) {
            *range = std::array::from_fn(|i| if i % 2 == 0 { range[i].min(found[i]) } else { range[i].max(found[i]) });
        }
    }
    Ok(layers.into_iter().zip(ranges).collect())
}
