//! The inference pipeline, from inputs to predictions: preprocess, batcher, backend, postprocess.
//!
//! Every card can run as `stepwise.rs` does it, with a batch item for each ensemble member, tile and TTA transform. The
//! other paths are optimisations: `direct.rs` thresholds raw scores, and on a GPU `fused` runs the steps as graphs.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

mod direct;
mod stepwise;

use crate::backend::program::{Item, on_workers};
use crate::backend::{Backend, Target};
use crate::fused::Fused;
use crate::model::Model;
use crate::postprocess::{Prediction, PredictionKind};
use crate::preprocess::input::{Input, Stacker};
use crate::preprocess::volume::frame_size;
use crate::preprocess::window::Window;
use crate::{Bundle, Card, DeviceContext, Signature};
use anyhow::{Result, ensure};
use futures::future::join_all;
use itertools::Itertools;
use std::sync::Arc;

/// A model that is loaded on a device. A [`crate::Runner`] runs it.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) backend: Arc<Backend>,
    pub(crate) model: Arc<Model>,
}

impl Pipeline {
    /// Loads a model, with one signature for each of its graphs, and starts the device if need be.
    pub fn load(device: &DeviceContext, bundle: &Bundle, signatures: &[Signature]) -> Result<Arc<Self>> {
        let backend = device.backend()?.clone();
        // On another device, an int8 or fp16 card would give other numbers, and the device is no part of a result's
        // key.
        let card = &bundle.card;
        ensure!(
            card.int8.is_none() || !backend.has_gpus(),
            "a card with [int8] runs only on the CPU: pass --device cpu"
        );
        ensure!(
            card.fp16 != Some(true) || backend.has_gpus(),
            "a card with `fp16 = true` runs only on a GPU, and this process has none"
        );
        let model = Arc::new(Model::load(bundle, signatures, backend.extra_threads)?);
        Ok(Arc::new(Self { backend, model }))
    }

    pub fn card(&self) -> &Card {
        &self.model.card
    }

    /// A builder of the multi-frame inputs that a card with a `stack` takes.
    pub fn stacker(&self) -> Stacker {
        Stacker::new(self.model.clone())
    }

    /// A prediction for each input, by the fastest path that the card and `target` allow. The inputs must have one
    /// shape. The outer error is one that concerns them all.
    pub(crate) async fn predict(
        &self,
        target: Target,
        inputs: &[Input],
        wanted: PredictionKind,
    ) -> Result<Vec<Result<Prediction>>> {
        let shape = inputs[0].shape();
        self.model.check_depth(shape, || inputs[inputs.len() / 2].decode())?;
        let layouts = self.model.layouts(frame_size(shape))?.into_iter().map(Arc::new).collect_vec();
        let skip = self.card().skip_empty;
        if skip.is_none()
            && let Some(fused) = Fused::new(&self.model, shape, wanted, target.limit)?
        {
            let items = inputs.iter().map(|input| whole_frame(&fused, input)).collect();
            let results = self.backend.fused_route(&fused, target)?.submit(items);
            return Ok(results.await);
        }
        if skip.is_none() && self.model.is_direct() && wanted == PredictionKind::Mask {
            return self.direct(target, inputs, &layouts[0]).await;
        }
        let in_steps = |input: &Input| {
            let pipeline = self.clone();
            let input = input.clone();
            let layouts = layouts.clone();
            on_workers(async move {
                match skip {
                    Some(skip) => pipeline.skip_empty_tiles(target, &input, skip, &layouts[0], wanted).await,
                    None => pipeline.stepwise(target, &input, &layouts, wanted).await,
                }
            })
        };
        Ok(join_all(inputs.iter().map(in_steps)).await)
    }
}

/// The batch item that sends a whole input through the fused graphs, and the future of its prediction.
fn whole_frame(fused: &Arc<Fused>, input: &Input) -> (Item, impl Future<Output = Result<Prediction>> + use<>) {
    let size = frame_size(input.shape());
    let write = {
        let fused = fused.clone();
        let input = input.clone();
        move |samples: &mut [u8], tables: &mut [u8]| {
            fused.write(&input.open(&fused.model)?, &Window::whole(size, size), samples, tables)
        }
    };
    let fused = fused.clone();
    let input = input.clone();
    Item::new(write, move |slot| {
        input.ran_on(slot.gpu);
        fused.read(&slot)
    })
}
