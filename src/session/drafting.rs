//! Adds a bare ONNX graph as a model. Its card, the TOML file that describes a model, is drafted from the graph, and
//! what that leaves open is chosen by true masks or asked of the user.

use super::{AddedModel, Result, Session};
use crate::engine::sample::SampledFrame;
use crate::model;
use anyhow::{Context, bail, ensure};
use framelake_analysis::mask::Mask;
use framelake_infer::draft::Draft;
use framelake_infer::{Bundle, Card, Pipeline, PredictionKind, Runner, Signature, Workload, library};
use itertools::Itertools;
use std::path::Path;
use tokio::task::block_in_place;
use toml::{Table, Value, toml};

const DEFAULT_TRUTH: &str = "truth";
const TRIAL_FRAMES: usize = 8;
/// A card that scores a lower Dice than this does not fit.
const MIN_DICE: f64 = 0.6;
/// Cards whose Dice is this near the best's are equal to it, and the most usual of them is taken.
const EQUAL_DICE: f64 = 0.002;

pub struct DraftRequest<'a> {
    pub graph: &'a Path,
    /// The card's keys that the user gives.
    pub keys: &'a Table,
    /// The column of true masks. Without one, `truth` is used if the lake has it.
    pub truth: Option<&'a str>,
    /// A condition on `videos` that picks those with the true masks.
    pub predicate: Option<&'a str>,
}

pub struct DraftedModel {
    pub added: AddedModel,
    /// The card's text.
    pub card: String,
    /// The open keys of each card that was tried on true masks, with its Dice, the best first.
    pub trials: Vec<(String, f64)>,
}

impl Session {
    pub async fn add_graph(&self, name: &str, request: &DraftRequest<'_>) -> Result<DraftedModel> {
        self.cancellable(async {
            model::check_name(name)?;
            library::library()?;
            let file = || request.graph.display().to_string();
            let draft = block_in_place(|| Draft::of(request.graph, request.keys)).with_context(file)?;
            let snapshot = self.open_to_write(true).await?;
            let is_open = !draft.keys.contains_key("scale") || !draft.questions.is_empty();
            let has_default = is_open && snapshot.manifest.columns.contains_key(DEFAULT_TRUTH);
            let can_be_tried = draft.keys["task"].as_str() == Some("segment");
            let (chosen, trials) = match request.truth.or(has_default.then_some(DEFAULT_TRUTH)) {
                Some(truth) if can_be_tried => self.choose(&draft, request, truth).await.with_context(file)?,
                _ => (ask_for_open_keys(&draft, can_be_tried).with_context(file)?, vec![]),
            };
            let card = card_text(&draft, &chosen);
            let (bundle, signatures) = model::read_card_text(&card, request.graph)?;
            let new = model::NewModel { name, bundle, signatures, training: None };
            let model = model::add(snapshot, &new).await?;
            Ok(DraftedModel { added: AddedModel { model, signatures: new.signatures }, card, trials })
        })
        .await
    }

    /// Tries each usual value of the open keys on some true masks. Returns the best, and all scores.
    async fn choose(
        &self,
        draft: &Draft,
        request: &DraftRequest<'_>,
        truth: &str,
    ) -> anyhow::Result<(Table, Vec<(String, f64)>)> {
        let engine = self.embedded_engine(&self.open().await?).await?;
        let any_scale = toml! { output = "logit" scale = { method = "minmax" } }
            .into_iter()
            .chain(draft.keys.clone())
            .collect::<Table>();
        let sampling = Card::parse(&any_scale.to_string())?;
        let sample = engine.sample_with_truth(&sampling, truth, request.predicate, TRIAL_FRAMES).await?;
        let choices = choices(draft, &sample);
        let dice = |choice: &Table| {
            let (bundle, signatures) = model::read_card_text(&card_text(draft, choice), request.graph)?;
            self.dice(bundle, &signatures, &sample)
        };
        let scores = block_in_place(|| choices.iter().map(dice).collect_vec());
        let (scored, mut failures): (Vec<_>, Vec<_>) =
            choices.into_iter().zip(scores).map(|(choice, dice)| dice.map(|dice| (choice, dice))).partition_result();
        let Some(best) = scored.iter().map(|trial| trial.1).reduce(f64::max) else { return Err(failures.remove(0)) };
        let trials = scored.iter().map(|(choice, dice)| (in_one_line(choice), *dice));
        let trials = trials.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
        ensure!(
            best >= MIN_DICE,
            "no usual scaling fits the masks in '{truth}': the best Dice is {best:.2}, with {}. {}",
            trials[0].0,
            how_to_give_a_scale()
        );
        let (chosen, _) = scored.into_iter().find(|trial| trial.1 >= best - EQUAL_DICE).context("nothing was tried")?;
        Ok((chosen, trials))
    }

    /// The Dice of a segmenter's masks over all pixels of the sample.
    fn dice(&self, bundle: Bundle, signatures: &[Signature], sample: &[(SampledFrame, Mask)]) -> anyhow::Result<f64> {
        let plain = Bundle { card: bundle.card.plain(), ..bundle };
        let pipeline = Pipeline::load(&self.resources.models.device, &plain, signatures)?;
        let inputs = sample.iter().map(|(frame, _)| frame.input.clone()).collect_vec();
        let predictions = Runner::new(pipeline, Workload::default(), None).run(&inputs, PredictionKind::Mask)?;
        let mut shared = 0.0;
        let mut marked = 0.0;
        for (found, (_, truth)) in predictions.into_iter().zip(sample) {
            let found = found.into_mask().context("it gave no mask")?;
            let own = f64::from(found.area()) + f64::from(truth.area());
            shared += own * found.dice(truth)?;
            marked += own;
        }
        Ok(shared / marked)
    }
}

/// Every combination of the usual values of the keys that a draft leaves open, for frames like these.
fn choices(draft: &Draft, sample: &[(SampledFrame, Mask)]) -> Vec<Table> {
    let shapes = || sample.iter().map(|(frame, _)| frame.input.shape());
    let highest = sample.iter().filter_map(|(frame, _)| frame.input.decode()).map(|image| image.min_max().1).max();
    // A 16-bit file often holds counts of fewer bits.
    let held = [8, 10, 12, 14].into_iter().find(|bits| highest.is_some_and(|count| count >> bits == 0));
    let depths = shapes().flat_map(|shape| [Some(shape.bit_depth), held.filter(|_| shape.bit_depth == 16)]).flatten();
    let scalings = draft.scalings(&depths.unique().collect_vec());
    let is_given = |key: &str| draft.keys.contains_key(key);
    let scales = scalings.into_iter().filter(|_| !is_given("scale")).map(|scale| toml! { scale = scale }).collect_vec();
    let mut sizes = Vec::new();
    if let Some((height, width)) = draft.signature.height.zip(draft.signature.width)
        && !is_given("resize")
        && !is_given("tiles")
        && shapes().any(|shape| (shape.height as usize, shape.width as usize) != (height, width))
    {
        let size = vec![height as i64, width as i64];
        let stride = size.iter().map(|side| (side * 3 / 4).max(1)).collect_vec();
        let tiles = toml! { tiles = { size = size, stride = stride } };
        sizes = vec![Table::new(), tiles, toml! { resize = { method = "stretch" } }];
    }
    let answers = draft.questions.iter().map(|question| question.answers.clone());
    let open = answers.chain([sizes, scales]).filter(|options| !options.is_empty());
    open.multi_cartesian_product().map(|chosen| chosen.into_iter().flatten().collect()).collect()
}

/// Asks for what a draft leaves open, if anything. With nothing open, no further keys are needed.
fn ask_for_open_keys(draft: &Draft, can_be_tried: bool) -> anyhow::Result<Table> {
    let or_truth = if can_be_tried { " Or import a few true masks, and name their column in --truth." } else { "" };
    ensure!(draft.questions.is_empty(), "{}.{or_truth}", draft.questions.iter().map(|own| own.text).join(". And "));
    if !draft.keys.contains_key("scale") {
        bail!(
            "it does not say how its frames were scaled in training. {}.{or_truth} The rest of its card is:\n{}",
            how_to_give_a_scale(),
            card_text(draft, &Table::new()).trim_end()
        );
    }
    Ok(Table::new())
}

fn how_to_give_a_scale() -> &'static str {
    "Give that line, as in --scale \"method = 'range', low = 0, high = 4095\" or --scale \"method = 'minmax'\""
}

/// A card with a line for each key.
fn card_text(draft: &Draft, chosen: &Table) -> String {
    let keys: Table = draft.keys.clone().into_iter().chain(chosen.clone()).collect();
    keys.iter().map(|pair| line(pair) + "\n").collect()
}

fn in_one_line(keys: &Table) -> String {
    keys.iter().map(line).join(", ")
}

fn line((key, value): (&String, &Value)) -> String {
    format!("{key} = {value}")
}
