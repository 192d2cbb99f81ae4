use super::{Global, console, output};
use crate::engine::Engine;
use crate::engine::sample::Sampled;
use crate::model::{self, builtin};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use framelake_formats::output::{Kind, OutputFile};
use framelake_infer::comparison::{Comparison, SAME_OBJECT_IOU, Side, compare};
use framelake_infer::{Bundle, Input, Rewrite, Signature, Task, Training, calibrate, device, library};
use itertools::Itertools;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use tokio::task::block_in_place;

#[derive(clap::Subcommand)]
pub enum Model {
    /// Check a card against its graph, and copy both into the lake as the model's next version
    Add {
        /// What `segment`, `detect` or `classify` will call it
        name: String,
        /// A TOML file that names the ONNX graph and says how to feed it
        card: PathBuf,
        /// The training.json of its run, for the table trainings. framelake-train passes this
        #[arg(long, value_name = "FILE")]
        training: Option<PathBuf>,
    },
    /// Print the [int8] table to append to a card, from the ranges that the lake's frames give
    Calibrate(Trial),
    /// Measure a card's fp16, int8 or skip_empty against the plain model, on the lake's frames
    Compare(Trial),
    /// Write a card's graph with the rewrites of a GPU's fp16 plans, but in float32, and count them
    #[command(hide = true)]
    Optimise(Optimise),
}

#[derive(clap::Args)]
pub struct Optimise {
    card: PathBuf,
    /// The ONNX file to write
    output: PathBuf,
    /// The dimensions of the graph's input
    #[arg(long, required = true, value_delimiter = ',')]
    dims: Vec<usize>,
    /// Apply only these rewrites
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Rewrite>,
}

#[derive(clap::Args)]
pub struct Trial {
    card: PathBuf,
    /// How many frames to draw at random
    #[arg(long, default_value = "64")]
    frames: NonZeroUsize,
    /// Draw only from the videos for which this condition on the table videos holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
}

impl Model {
    pub async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Add { name, card, training } => {
                let training = training.map(|path| Training::read(&path).with_context(|| path.display().to_string()));
                let (training, (bundle, signatures)) = (training.transpose()?, check(&card)?);
                let signature = signatures.iter().join("; ");
                let new = model::New { name: &name, bundle, signatures, training };
                let model = model::add(global.snapshot_to_extend().await?, &new).await?;
                let (version, hash) = (model.version, model.hash);
                console::print(format!("added the model {name}, version {version} ({hash:.12}): {signature}"))
            }
            Self::Calibrate(trial) => trial.calibrate(global).await,
            Self::Compare(trial) => trial.compare(global).await,
            Self::Optimise(command) => command.run(),
        }
    }
}

pub fn check(card: &Path) -> Result<(Bundle, Vec<Signature>)> {
    let file = || card.display().to_string();
    let bundle = Bundle::read(card, (builtin::NAME, &builtin::GRAPH)).with_context(file)?;
    library::library()?;
    let signatures = Signature::probe(&bundle).with_context(file)?;
    Ok((bundle, signatures))
}

fn inputs(sample: &[Sampled]) -> Vec<Input> {
    sample.iter().map(|frame| frame.input.clone()).collect()
}

impl Optimise {
    fn run(self) -> Result<()> {
        let (bundle, _) = check(&self.card)?;
        let rewrites = if self.only.is_empty() { Rewrite::value_variants() } else { &self.only };
        let (graph, replaced) = bundle.optimised(&[self.dims], rewrites)?;
        OutputFile::create(&self.output, Kind::Graph)?.finish_with(&graph)?;
        let names = rewrites.iter().filter_map(|rewrite| rewrite.to_possible_value());
        console::print(names.zip(replaced).map(|(name, count)| format!("{}: {count}", name.get_name())).join("\n"))
    }
}

impl Trial {
    /// The two commands have their own seeds, so that in a large lake int8 meets frames that did not set its ranges.
    async fn sample(&self, global: &Global, seed: u64) -> Result<Vec<Sampled>> {
        let engine = Engine::new(global.snapshot().await?, None).await?;
        engine.sample(self.predicate.as_deref(), self.frames.get(), seed).await
    }

    async fn calibrate(&self, global: &Global) -> Result<()> {
        let ((bundle, signatures), card) = (check(&self.card)?, self.card.display());
        ensure!(
            bundle.card.is_direct() && !signatures[0].is_coarse,
            "{card}: [int8] applies only to a segmenter with none of the other steps"
        );
        ensure!(
            bundle.card.int8.is_none() && bundle.card.fp16 != Some(true),
            "{card}: it has [int8] or `fp16`: remove that first"
        );
        let sample = self.sample(global, 0).await?;
        let ranges = block_in_place(|| calibrate(&bundle, signatures[0], &inputs(&sample)));
        let ranges = toml::to_string(&ranges.with_context(|| card.to_string())?)?;
        let legend = format!("# The lowest and highest of each layer's input and result, in {} frames.", sample.len());
        console::print(format!("\n[int8]\n{legend}\n{}", ranges.trim_end()))
    }

    async fn compare(&self, global: &Global) -> Result<()> {
        let ((bundle, signatures), card) = (check(&self.card)?, self.card.display());
        ensure!(bundle.card.has_shortcuts(), "{card}: it has no `fp16`, [int8] or `skip_empty` to measure");
        let segments_frames = bundle.card.task == Task::Segment && bundle.card.stack.is_none();
        ensure!(segments_frames, "{card}: only a segmenter of single frames is compared");
        let (sample, device) = (self.sample(global, 1).await?, device::current()?);
        let comparison = block_in_place(|| compare(&bundle, &signatures, &inputs(&sample)));
        let Comparison { plain, changed, shared_area, shared_regions, ious } =
            comparison.with_context(|| card.to_string())?;
        let row = |name: &str, side: &Side| {
            let rate = sample.len() as f64 / side.seconds;
            [name.into(), format!("{rate:.1}"), side.area.to_string(), side.regions.to_string()]
        };
        let headings = ["model", "frames/s", "mask pixels", "regions"];
        output::print_table(headings, vec![row("plain", &plain), row("this card", &changed)])?;
        let speed = plain.seconds / changed.seconds;
        console::print(format!(
            "speed: {speed:.2} times the plain model's, on {device}, over {} frames",
            sample.len()
        ))?;
        ensure!(plain.area > 0, "the plain model finds nothing in these frames, so agreement is not measured");
        let iou = shared_area as f64 / (plain.area + changed.area - shared_area) as f64;
        let (worst, at) = ious.iter().zip(&sample).min_by(|a, b| a.0.total_cmp(b.0)).context("no frames")?;
        console::print(format!("IoU: {iou:.4}, and {worst:.4} at worst, in frame {} of '{}'", at.frame, at.video))?;
        console::print(format!("area: {:+.2}%", 100.0 * (changed.area as f64 / plain.area as f64 - 1.0)))?;
        let (lost, new) = (plain.regions - shared_regions, changed.regions - shared_regions);
        console::print(format!("regions: {lost} lost and {new} new, matched at an IoU of {SAME_OBJECT_IOU}"))
    }
}
