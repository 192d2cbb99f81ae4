//! Tunes a segmenter's thresholds and minimum areas against true masks, and writes them to a new card, which is the
//! TOML file that describes a model.

use super::models::is_card;
use super::{Result, Session};
use crate::model::builtin;
use crate::progress::Activity;
use anyhow::{Context, ensure};
use framelake_formats::extension;
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_formats::tree::relative_name;
use framelake_infer::tuning::{MinAreaRule, Tuned};
use framelake_infer::{Bundle, Each, Pipeline, Runner, Task, Workload};
use std::path::Path;
use toml::{Table, Value};

pub struct TuneRequest<'a> {
    /// A card's file, or else the name of a model.
    pub card: &'a Path,
    /// The new card to write.
    pub output: &'a Path,
    /// The column of true masks.
    pub truth: &'a str,
    /// A condition on `videos` that picks the validation set.
    pub predicate: Option<&'a str>,
    /// The beta of the F-score to maximise.
    pub beta: f64,
    pub min_area: MinAreaRule,
}

/// The thresholds and minimum areas that tuning chose.
pub struct TunedCard {
    /// The result for each foreground class, with its name, which is empty if the card has no classes.
    pub classes: Vec<(String, Tuned)>,
    /// The number of frames that were scored.
    pub frames: usize,
}

impl Session {
    pub async fn tune(&self, request: &TuneRequest<'_>) -> Result<TunedCard> {
        self.cancellable(async {
            ensure!(extension(request.output) == "toml", "--output needs a name that ends in .toml");
            let (bundle, signatures) = self.read_model(request.card, &Table::new()).await?;
            let output = OutputFile::create(request.output, OutputKind::Card)?;
            let card = &bundle.card;
            let name = request.card.display();
            ensure!(card.task == Task::Segment, "{name}: only a segmenter is tuned");
            ensure!(!card.instances, "{name}: a card with `instances` is not tuned, since true masks have no cores");
            ensure!(
                !card.has_shortcuts(),
                "{name}: tune it without `fp16`, [int8] or `skip_empty`, and add that afterwards"
            );
            let engine = self.embedded_engine(&self.open().await?).await?;
            let plain = Bundle { card: card.plain(), ..bundle.clone() };
            let pipeline = Pipeline::load(&self.resources.models.device, &plain, &signatures)?;
            let runner = Runner::new(pipeline, Workload::default(), None);
            let (tuning, frames) =
                engine.tune(&runner, request.truth, request.predicate, &self.start_task(Activity::Tune)).await?;
            let tuned = tuning.best(request.beta, request.min_area)?;
            output.finish_with(tuned_card(request, &bundle, &tuned)?.as_bytes())?;
            let class_names = (card.backgrounds()..).map(|class| card.classes.get(class).cloned().unwrap_or_default());
            Ok(TunedCard { classes: class_names.zip(tuned).collect(), frames })
        })
        .await
    }
}

/// The text of the request's card, with the tuned values.
fn tuned_card(request: &TuneRequest<'_>, bundle: &Bundle, tuned: &[Tuned]) -> anyhow::Result<String> {
    let mut keys = match is_card(request.card) {
        true => std::fs::read_to_string(request.card)?.parse()?,
        false => unpacked_card(bundle, request.output)?,
    };
    let thresholds = Each::of(tuned.iter().map(|class| class.threshold).collect());
    let min_areas = Each::of(tuned.iter().map(|class| class.min_area).collect());
    keys.insert("threshold".into(), Value::try_from(thresholds)?);
    keys.insert("min_area".into(), Value::try_from(min_areas)?);
    let folder = |card: &Path| std::path::absolute(card).map(|card| card.with_file_name(""));
    let old_folder = folder(request.card)?;
    if is_card(request.card) && old_folder != folder(request.output)? {
        make_graph_paths_absolute(&mut keys, &old_folder)?;
    }
    Ok(toml::to_string(&keys)?)
}

/// The keys of a stored model's card, for a file at `output`. Its graphs are written to a new folder beside that.
fn unpacked_card(bundle: &Bundle, output: &Path) -> anyhow::Result<Table> {
    let mut keys = Table::try_from(&bundle.card)?;
    let beside = std::path::absolute(output)?.with_file_name("");
    let paths = if bundle.graph == builtin::GRAPH && bundle.card.members.is_empty() {
        vec![builtin::NAME.into()]
    } else {
        let prefix = format!("{}-graphs-", output.file_stem().unwrap_or_default().display());
        bundle.write_graphs(&tempfile::Builder::new().prefix(&prefix).tempdir_in(&beside)?.keep())?
    };
    let mut names = paths.iter().map(|path| Value::from(relative_name(&beside, path)));
    match keys.get_mut("members").and_then(Value::as_array_mut) {
        Some(members) => {
            for (member, name) in members.iter_mut().filter_map(Value::as_table_mut).zip(names) {
                member.insert("onnx".into(), name);
            }
        }
        None => keys.extend(names.next().map(|name| ("onnx".into(), name))),
    }
    Ok(keys)
}

/// Makes the ONNX paths in a card's `keys` absolute, so that the card can be written outside its `folder`.
fn make_graph_paths_absolute(keys: &mut Table, folder: &Path) -> anyhow::Result<()> {
    let mut paths = Vec::new();
    for (key, value) in keys {
        match (key.as_str(), value) {
            ("members", Value::Array(members)) => {
                paths.extend(members.iter_mut().filter_map(|member| member.get_mut("onnx")))
            }
            ("onnx", path) => paths.push(path),
            _ => {}
        }
    }
    for path in paths.into_iter().filter(|path| path.as_str() != Some(builtin::NAME)) {
        *path = Value::try_from(folder.join(path.as_str().context("a graph's name is not text")?))?;
    }
    Ok(())
}
