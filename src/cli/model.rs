//! `framelake model`, whose subcommands add, calibrate and compare models. A card is the TOML file that names a model's
//! ONNX graph and says how to feed it.
//!
//! A plan is one way to run a graph on a GPU, such as in half precision (fp16). A rewrite replaces a pattern of the
//! graph's nodes with a faster equivalent. A card may also ask for int8 quantisation, or for `skip_empty`, which runs
//! the model only on tiles that have contrast.

use super::{console, events, output};
use crate::session::{AddedModel, DraftRequest, DraftedModel, Int8Ranges, ModelComparison, SampleRequest, Session};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use framelake_formats::extension;
use framelake_infer::Rewrite;
use framelake_infer::comparison::{Comparison, ModelTotals, SAME_OBJECT_IOU};
use itertools::Itertools;
use serde_json::json;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use toml::Table;

const SHOWN_TRIALS: usize = 5;

#[derive(clap::Subcommand)]
pub enum Model {
    /// Copy a card and its graph into the lake as the model's next version, or draft the card for a bare graph
    Add(Add),
    /// Print the [int8] table to append to a card: each layer's range of values on the lake's frames
    Calibrate(Trial),
    /// Measure a card's speed-ups (fp16, int8 or skip_empty) against the plain model, on the lake's frames
    Compare(Trial),
    /// For finetune: print a model's ONNX graph
    #[command(hide = true)]
    Graph { name: String },
    /// For tests: write a card's graph with the rewrites of a GPU's fp16 plans, but in float32, and count them
    #[command(hide = true)]
    Optimise(Optimise),
}

#[derive(clap::Args)]
pub struct Add {
    /// What `segment`, `detect` or `classify` will call it
    name: String,
    /// A TOML file that names the ONNX graph and says how to feed it, or an .onnx file
    card: PathBuf,
    #[command(flatten)]
    keys: CardKeys,
    /// For an .onnx file: the column of true masks by which its scaling is chosen [default: truth, if there is one]
    #[arg(long, value_name = "COLUMN")]
    truth: Option<String>,
    /// For an .onnx file: take true masks only from the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// The training.json of its training run, for the `trainings` table. framelake-train passes this
    #[arg(long, value_name = "FILE")]
    training: Option<PathBuf>,
}

// The options that give or replace keys of a card. A doc comment here would become help text.
#[derive(clap::Args)]
pub struct CardKeys {
    /// The card's [scale], as in "method = 'range', low = 0, high = 4095"
    #[arg(long, value_name = "KEYS")]
    scale: Option<String>,
    /// The names of the graph's classes, in order
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    classes: Vec<String>,
    /// Any other line of the card, as in "min_area = 4". It may be given several times
    #[arg(long, value_name = "LINE")]
    with: Vec<String>,
}

impl CardKeys {
    fn table(&self) -> Result<Table> {
        let scale = self.scale.iter().map(|keys| format!("scale = {{ {} }}", keys.trim_matches([' ', '{', '}'])));
        let mut keys: Table =
            scale.chain(self.with.clone()).join("\n").parse().context("--scale and --with take TOML")?;
        keys.extend((!self.classes.is_empty()).then(|| ("classes".into(), self.classes.clone().into())));
        Ok(keys)
    }
}

// The arguments of the hidden command `model optimise`. Tests run the graph that it writes, to check that the rewrites
// leave the results alone.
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

// The arguments of `calibrate` and `compare`: a card, and the sample of frames to run it on.
#[derive(clap::Args)]
pub struct Trial {
    /// A card, or the name of a model
    card: PathBuf,
    #[command(flatten)]
    keys: CardKeys,
    /// How many frames to draw at random
    #[arg(long, default_value = "64")]
    frames: NonZeroUsize,
    /// Draw only from the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
}

impl Model {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Add(command) => command.run(session).await,
            Self::Calibrate(trial) => trial.calibrate(session).await,
            Self::Compare(trial) => trial.compare(session).await,
            Self::Graph { name } => Ok(console::Results.write_all(&session.model_graph(&name).await?)?),
            Self::Optimise(command) => command.run(session).await,
        }
    }
}

impl Add {
    async fn run(self, session: &Session) -> Result<()> {
        let keys = &self.keys.table()?;
        let AddedModel { model, signatures } = if extension(&self.card) == "onnx" {
            ensure!(self.training.is_none(), "--training goes with a card");
            let truth = self.truth.as_deref();
            let request = DraftRequest { graph: &self.card, keys, truth, predicate: self.predicate.as_deref() };
            let DraftedModel { added, card, trials } = session.add_graph(&self.name, &request).await?;
            let rows = trials.into_iter().take(SHOWN_TRIALS).map(|(keys, dice)| [format!("{dice:.3}"), keys]);
            output::print_table(["Dice", "the best that were tried"], rows.collect())?;
            console::print(format!("the card:\n{card}"))?;
            added
        } else {
            ensure!(self.truth.is_none() && self.predicate.is_none(), "--truth and --where go with an .onnx file");
            session.add_model(&self.name, &self.card, keys, self.training.as_deref()).await?
        };
        events::result(json!({ "version": model.version, "card": model.card }));
        let signatures = signatures.iter().join("; ");
        console::print(format!(
            "added the model {}, version {} ({:.12}): {signatures}",
            model.name, model.version, model.hash
        ))
    }
}

impl Optimise {
    /// Writes the rewritten graph, and prints how often each rewrite applied.
    async fn run(self, session: &Session) -> Result<()> {
        let rewrites = if self.only.is_empty() { Rewrite::value_variants() } else { &self.only };
        let counts = session.optimise_model(&self.card, self.dims, rewrites, &self.output).await?;
        let names = rewrites.iter().filter_map(|rewrite| rewrite.to_possible_value());
        console::print(names.zip(counts).map(|(name, count)| format!("{}: {count}", name.get_name())).join("\n"))
    }
}

impl Trial {
    fn request<'a>(&'a self, keys: &'a Table) -> SampleRequest<'a> {
        SampleRequest { card: &self.card, keys, frames: self.frames.get(), predicate: self.predicate.as_deref() }
    }

    /// Prints the card's `[int8]` table: the lowest and highest value at each layer, which quantisation needs.
    async fn calibrate(&self, session: &Session) -> Result<()> {
        let Int8Ranges { ranges, frames } = session.calibrate_model(&self.request(&self.keys.table()?)).await?;
        let legend = format!("# The lowest and highest of each layer's input and result, in {frames} frames.");
        console::print(format!("\n[int8]\n{legend}\n{}", ranges.trim_end()))
    }

    /// Prints the card's speed and masks against those of its model without fp16, int8 or skip_empty.
    async fn compare(&self, session: &Session) -> Result<()> {
        let ModelComparison { comparison, sample, device } =
            session.compare_model(&self.request(&self.keys.table()?)).await?;
        let Comparison { plain, changed, shared_area, shared_regions, ious } = comparison;
        let row = |name: &str, side: &ModelTotals| {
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
        let lost = plain.regions - shared_regions;
        let new = changed.regions - shared_regions;
        console::print(format!("regions: {lost} lost and {new} new, matched at an IoU of {SAME_OBJECT_IOU}"))
    }
}
