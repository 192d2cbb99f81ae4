//! Takes back a run's work when a GPU's plan turns out to be wrong.
//!
//! The unit that finds this leaves a mark in the run's folder, so that no later run adopts a sidecar from it, even if
//! the client dies. The client then deletes the sidecars, and starts again if a plan is left.

use crate::functions::{Inference, PlansLeft};
use anyhow::{Error, Result};
use framelake_analysis::words::describe;
use framelake_lake::{Store, Writer};

#[derive(Debug, thiserror::Error)]
#[error("labelling starts again without a plan that has failed its check: {cause}")]
pub struct Restart {
    pub plans_left: PlansLeft,
    cause: String,
}

fn path(run_folder: &str) -> String {
    format!("{run_folder}/retracted.json")
}

/// Marks the run's folder, if any of its models has retracted its results in this process.
pub async fn mark(store: &Store, run_folder: &str, inference: &Inference) -> Result<()> {
    let runners = inference.runners().await.into_iter();
    let plans_left: PlansLeft =
        runners.filter_map(|(hash, runner)| Some((hash, runner.retraction()?.plans_left))).collect();
    if !plans_left.is_empty() {
        store.create(&path(run_folder), serde_json::to_vec(&plans_left)?.into()).await?;
    }
    Ok(())
}

pub async fn read(store: &Store, run_folder: &str) -> Result<Option<PlansLeft>> {
    Ok(store.get(&path(run_folder)).await?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

/// The error with which a failed run ends. `stopped` describes one whose work stands.
pub async fn resolve(writer: &Writer, error: Error, stopped: impl FnOnce() -> String) -> Error {
    let Ok(Some(plans_left)) = read(writer.store(), &writer.folder()).await else { return error.context(stopped()) };
    writer.tidy(&[]).await;
    if plans_left.values().any(Vec::is_empty) {
        return error.context("the GPU's results cannot be trusted, so nothing is stored");
    }
    Restart { plans_left, cause: describe(&error) }.into()
}
