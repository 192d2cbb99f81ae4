//! The session's methods that add models to the lake, and try their speed-ups on the lake's frames.
//!
//! A card is the TOML file that names a model's ONNX graph and says how to feed it. Its speed-ups are fp16, int8 and
//! `skip_empty`, which skips tiles with no contrast. A rewrite replaces a pattern of a graph's nodes with a faster
//! equivalent.

use super::{Result, Session};
use crate::engine::sample::SampledFrame;
use crate::finetune::{self, FinetuneRequest, Finetuned};
use crate::model;
use crate::progress::Activity;
use crate::tables::slice;
use anyhow::{Context, ensure};
use bytes::Bytes;
use framelake_formats::extension;
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_infer::comparison::{Comparison, compare};
use framelake_infer::device::Device;
use framelake_infer::{Bundle, Card, Input, Rewrite, Signature, Task, Training, calibrate};
use framelake_lake::entries::Model;
use std::path::Path;
use tokio::task::block_in_place;
use toml::Table;

/// Calibrating and comparing draw different frames, so that in a large lake int8 meets frames that it was not fitted
/// to.
const CALIBRATION_SEED: u64 = 0;
const COMPARISON_SEED: u64 = 1;

pub struct AddedModel {
    pub model: Model,
    /// The input that each of the model's graphs takes.
    pub signatures: Vec<Signature>,
}

/// A model, and the frames to draw at random for trying it.
pub struct SampleRequest<'a> {
    /// A card's file, or else the name of a model.
    pub card: &'a Path,
    /// Keys that replace the card's.
    pub keys: &'a Table,
    pub frames: usize,
    /// A condition on `videos` that picks those to draw from.
    pub predicate: Option<&'a str>,
}

/// The range of values at each layer of a model, which quantising it to int8 needs.
pub struct Int8Ranges {
    /// The body of a card's `[int8]` table, as TOML.
    pub ranges: String,
    /// The number of frames that the ranges were measured on.
    pub frames: usize,
}

/// A model's speed and masks with and without its card's speed-ups.
pub struct ModelComparison {
    pub comparison: Comparison,
    /// The frames that were compared, in the order of the comparison's IoUs.
    pub sample: Vec<SampledFrame>,
    pub device: Device,
}

impl Session {
    /// Checks a card against its graph, and stores both as the model's next version, with the record of its training if
    /// one is given. `keys` replace the card's.
    pub async fn add_model(
        &self,
        name: &str,
        card: &Path,
        keys: &Table,
        training: Option<&Path>,
    ) -> Result<AddedModel> {
        self.cancellable(async {
            let read_training = |path: &Path| Training::read(path).with_context(|| path.display().to_string());
            let training = training.map(read_training).transpose()?;
            let (bundle, signatures) = model::read_card(card, keys)?;
            let new = model::NewModel { name, bundle, signatures, training };
            let model = model::add(self.open_to_write(true).await?, &new).await?;
            Ok(AddedModel { model, signatures: new.signatures })
        })
        .await
    }

    /// Adapts a model to a column's masks in a Python process, and adds it to the lake.
    pub async fn finetune(&self, request: &FinetuneRequest<'_>) -> Result<Finetuned> {
        self.cancellable(async {
            let snapshot = self.open_to_write(false).await?;
            model::check_name(request.name)?;
            slice::check_masks(&snapshot, request.labels, "finetune")?;
            model::current(&snapshot, request.from).await?;
            let progress = self.start_task(Activity::Finetune);
            finetune::run(request, &snapshot, &self.settings.lake, self.settings.device, &progress).await
        })
        .await
    }

    /// The ONNX graph of a model's newest version.
    pub async fn model_graph(&self, name: &str) -> Result<Bytes> {
        self.cancellable(async {
            let snapshot = self.open().await?;
            let (bundle, _) = model::fetch(&snapshot.store, &model::current(&snapshot, name).await?).await?;
            Ok(bundle.graph)
        })
        .await
    }

    /// Measures the range of each layer of a segmenter, for quantising it to int8.
    pub async fn calibrate_model(&self, request: &SampleRequest<'_>) -> Result<Int8Ranges> {
        self.cancellable(async {
            let (bundle, signatures) = self.read_model(request.card, request.keys).await?;
            let card = request.card.display();
            ensure!(
                bundle.card.is_direct() && !signatures[0].is_coarse && signatures[0].margin == 0,
                "{card}: [int8] applies only to a segmenter with none of the other steps"
            );
            ensure!(
                bundle.card.int8.is_none() && bundle.card.fp16 != Some(true),
                "{card}: it has [int8] or `fp16`: remove that first"
            );
            let sample = self.sample(&bundle.card, request, CALIBRATION_SEED).await?;
            let ranges = block_in_place(|| calibrate(&bundle, signatures[0], &inputs(&sample)));
            let ranges = toml::to_string(&ranges.with_context(|| card.to_string())?)?;
            Ok(Int8Ranges { ranges, frames: sample.len() })
        })
        .await
    }

    /// Measures a card's fp16, int8 or `skip_empty` against the same card without them.
    pub async fn compare_model(&self, request: &SampleRequest<'_>) -> Result<ModelComparison> {
        self.cancellable(async {
            let (bundle, signatures) = self.read_model(request.card, request.keys).await?;
            let card = request.card.display();
            if !bundle.card.has_shortcuts() {
                ensure!(!is_card(request.card), "{card}: it has no `fp16`, [int8] or `skip_empty` to measure");
                tracing::warn!(
                    "{card} has no speed-up, so it meets itself. Try one with --with, as in \"fp16 = true\""
                );
            }
            let segments_frames = bundle.card.task == Task::Segment && bundle.card.stack.is_none();
            ensure!(segments_frames, "{card}: only a segmenter of single frames is compared");
            let sample = self.sample(&bundle.card, request, COMPARISON_SEED).await?;
            let runtime = &self.resources.models;
            let device = runtime.start_device()?;
            let comparison = block_in_place(|| compare(&runtime.device, &bundle, &signatures, &inputs(&sample)));
            Ok(ModelComparison { comparison: comparison.with_context(|| card.to_string())?, sample, device })
        })
        .await
    }

    /// Writes a card's graph with these rewrites, for an input of `dims`. Gives how often each rewrite applied.
    pub async fn optimise_model(
        &self,
        card: &Path,
        dims: Vec<usize>,
        rewrites: &[Rewrite],
        output: &Path,
    ) -> Result<Vec<usize>> {
        self.cancellable(async {
            let (bundle, _) = model::read_card(card, &Table::new())?;
            let (graph, counts) = bundle.optimised(&[dims], rewrites)?;
            OutputFile::create(output, OutputKind::Graph)?.finish_with(&graph)?;
            Ok(counts)
        })
        .await
    }

    /// Reads a card's file, or else the lake's model of that name.
    pub(super) async fn read_model(&self, card: &Path, keys: &Table) -> anyhow::Result<(Bundle, Vec<Signature>)> {
        match is_card(card) {
            true => model::read_card(card, keys),
            false => model::read_stored(&*self.open().await?, &card.to_string_lossy(), keys).await,
        }
    }

    async fn sample(&self, card: &Card, request: &SampleRequest<'_>, seed: u64) -> anyhow::Result<Vec<SampledFrame>> {
        let engine = self.embedded_engine(&self.open().await?).await?;
        engine.sample(card, request.predicate, request.frames, seed).await
    }
}

/// Whether an argument is a card's path, and not a model's name.
pub(super) fn is_card(argument: &Path) -> bool {
    argument.is_file() || extension(argument) == "toml"
}

fn inputs(sample: &[SampledFrame]) -> Vec<Input> {
    sample.iter().map(|frame| frame.input.clone()).collect()
}
