use super::{Global, console, model, output, positive};
use crate::engine::Engine;
use crate::model::builtin;
use anyhow::{Context, Result, ensure};
use framelake_formats::extension;
use framelake_formats::output::{Kind, OutputFile};
use framelake_infer::tuning::{Areas, Tuned};
use framelake_infer::{Bundle, Each, Pipeline, Runner, Task, Workload};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

#[derive(clap::Args)]
pub struct Tune {
    /// A segmenter's card
    card: PathBuf,
    /// The new card to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The column of true masks
    #[arg(long, default_value = "truth")]
    truth: String,
    /// The validation videos: a condition on the table videos. Leave out those that the model learned from, and those for its final score
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// Of the F-beta to reach for. 1 is Dice, and less favours precision
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    beta: f64,
    /// How to find the minimum areas
    #[arg(long, value_enum, default_value_t = Areas::Search)]
    min_area: Areas,
}

impl Tune {
    pub async fn run(self, global: &Global) -> Result<()> {
        ensure!(extension(&self.output) == "toml", "--output needs a name that ends in .toml");
        let (bundle, signatures) = model::check(&self.card)?;
        let output = OutputFile::create(&self.output, Kind::Card)?;
        let (card, name) = (&bundle.card, self.card.display());
        ensure!(card.task == Task::Segment, "{name}: only a segmenter is tuned");
        ensure!(
            !card.has_shortcuts(),
            "{name}: tune it without `fp16`, [int8] or `skip_empty`, and add that afterwards"
        );
        let engine = Engine::new(global.snapshot().await?, None).await?;
        let pipeline = Pipeline::load(&Bundle { card: card.plain(), ..bundle.clone() }, &signatures)?;
        let runner = Runner::new(pipeline, Workload::default(), None);
        let (tuning, frames) =
            engine.tune(&runner, &self.truth, self.predicate.as_deref(), &console::progress(true)).await?;
        let tuned = tuning.best(self.beta, self.min_area)?;

        let mut keys: Table = std::fs::read_to_string(&self.card)?.parse()?;
        keys.insert(
            "threshold".into(),
            Value::try_from(Each::of(tuned.iter().map(|class| class.threshold).collect()))?,
        );
        keys.insert("min_area".into(), Value::try_from(Each::of(tuned.iter().map(|class| class.min_area).collect()))?);
        self.keep_graphs_found(&mut keys)?;
        output.finish_with(toml::to_string(&keys)?.as_bytes())?;

        let row = |(kind, Tuned { threshold, min_area, before, after }): (usize, &Tuned)| {
            let class = card.classes.get(card.backgrounds() + kind).cloned().unwrap_or_default();
            anyhow::Ok([
                class,
                Value::try_from(threshold)?.to_string(),
                min_area.to_string(),
                format!("{before:.4}"),
                format!("{after:.4}"),
            ])
        };
        let rows = tuned.iter().enumerate().map(row).collect::<Result<_>>()?;
        output::print_table(["class", "threshold", "min_area", "before", "after"], rows)?;
        console::print(format!("wrote {}, tuned for F{} on {frames} frames", self.output.display(), self.beta))
    }

    /// A graph's name is relative to its card, so in another folder it needs its whole path.
    fn keep_graphs_found(&self, keys: &mut Table) -> Result<()> {
        let folder = |card: &Path| std::path::absolute(card).map(|card| card.with_file_name(""));
        let old = folder(&self.card)?;
        if old == folder(&self.output)? {
            return Ok(());
        }
        let mut names = Vec::new();
        for (key, value) in keys {
            match (key.as_str(), value) {
                ("members", Value::Array(members)) => {
                    names.extend(members.iter_mut().filter_map(|member| member.get_mut("onnx")))
                }
                ("onnx", name) => names.push(name),
                _ => {}
            }
        }
        for name in names.into_iter().filter(|name| name.as_str() != Some(builtin::NAME)) {
            *name = Value::try_from(old.join(name.as_str().context("a graph's name is not text")?))?;
        }
        Ok(())
    }
}
