//! The report page that plots the training runs of the lake's models against each other.

use crate::display::page::PageKind;
use crate::engine::Engine;
use crate::tables::trainings::{self, TrainedModel};
use anyhow::{Result, ensure};
use framelake_lake::rows;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

/// Identifies a row of the table `trainings`.
#[derive(Deserialize)]
struct RunKey {
    model: String,
    version: i64,
}

/// The page, and the number of runs on it. `predicate` is a condition on `trainings`.
pub async fn page(engine: &Engine, predicate: Option<&str>) -> Result<(String, usize)> {
    let snapshot = engine.snapshot();
    snapshot.check_exists()?;
    let mut all = trainings::list(snapshot).await?;
    ensure!(!all.is_empty(), "the lake has no training runs: `framelake-train` adds one with each model");
    if let Some(predicate) = predicate {
        let batches = engine.select_rows("model, version", "trainings", predicate).await?;
        let keys: Vec<RunKey> = batches.iter().map(rows::from_batch).flatten_ok().try_collect()?;
        all.retain(|run| keys.iter().any(|key| key.model == run.model.name && key.version == run.model.version));
        ensure!(!all.is_empty(), "no training run matches: {predicate}");
    }
    let run = |trained: &TrainedModel| anyhow::Ok(json!({ "row": trained.run()?, "epochs": trained.training.epochs }));
    let data = json!({
        "lake_version": snapshot.manifest.version,
        "predicate": predicate,
        "runs": all.iter().map(run).collect::<Result<Vec<_>>>()?,
    });
    Ok((PageKind::TrainingReport.html(&data), all.len()))
}
