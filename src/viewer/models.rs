//! The viewer's calls that fine-tune a model, show its masks on one frame, and label a column with it.

use super::state::ViewerState;
use crate::display::overlay::Overlay;
use crate::engine::label::LabelRequest;
use crate::finetune::FinetuneRequest;
use crate::model;
use crate::session::{Session, SqlContext};
use anyhow::{Context, Result};
use framelake_lake::cells::mask;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Finetuning {
    name: String,
    labels: String,
    from: String,
    minutes: f64,
}

#[derive(Deserialize)]
pub struct Relabel {
    model: String,
    column: String,
}

#[derive(Deserialize)]
pub struct Preview {
    model: String,
    video: String,
    frame: i64,
}

pub fn finetune(state: &ViewerState, request: Finetuning) -> Result<Value> {
    let trainer = state.trainer.clone();
    let name = request.name.clone();
    state.task.start(&state.session, "finetune", &name, async move |session: Session| {
        let Finetuning { name, labels, from, minutes } = &request;
        let request = FinetuneRequest { name, labels, from, minutes: *minutes, distils: false, trainer: &trainer };
        Ok(json!(session.finetune(&request).await?))
    })?;
    Ok(json!(state.task.latest()))
}

/// Labels all videos with a model. The column keeps its corrections.
pub async fn relabel(state: &ViewerState, Relabel { model, column }: Relabel) -> Result<Value> {
    model::current(&*state.newest().await?, &model).await?;
    let expression = segment_call(&model);
    state.task.start(&state.session, "relabel", &model, async move |session: Session| {
        let outcome = session.label(&LabelRequest { column: &column, expression: &expression, predicate: None }).await?;
        let frames = outcome.run.frames_computed + outcome.run.frames_reused;
        Ok(json!({ "column": column, "frames": frames, "failed": outcome.run.frames_failed, "why": outcome.first_error }))
    })?;
    Ok(json!(state.task.latest()))
}

/// The mask that a model's newest version gives for one frame. Nothing is stored.
pub async fn preview(state: &ViewerState, Preview { model, video, frame }: Preview) -> Result<Overlay> {
    let call = segment_call(&model);
    let query = format!("SELECT {call} FROM frames WHERE video = {} AND frame = {frame}", literal(&video));
    let statement = SqlContext::parse(&query)?.pop().context("no statement")?;
    let batches: Vec<_> = state.session.sql().await?.execute(statement).await?.try_collect().await?;
    let batch = batches.iter().find(|batch| batch.num_rows() > 0);
    let batch = batch.with_context(|| format!("'{video}' has no frame {frame}"))?;
    Ok(Overlay::of_mask(mask::get(batch.column(0), 0)?.as_ref()))
}

fn segment_call(model: &str) -> String {
    format!("segment({}, image)", literal(model))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
