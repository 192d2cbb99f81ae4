//! Takes back a label run's work when a GPU's plan turns out to be wrong.
//!
//! A plan is a way to run a model, such as in half precision, whose results are checked as the run goes. A run's units
//! each store the values for some frames in a sidecar file, in the run's folder. A later run may adopt those files.
//!
//! Each process records in the run's folder which plans it has used or refuted, and the first record of a plan stands.
//! So one executor's refutation meets another's use, or that of a killed run whose sidecars were adopted.
//!
//! A unit that finds the run's work tainted leaves a marker in the folder, so that no later run adopts a sidecar from
//! it, even if the client dies. The client then deletes the sidecars, and starts again if a plan is left.

use crate::functions::{Inference, PlansLeft};
use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use framelake_analysis::messages::describe;
use framelake_infer::{Plan, PlanOutcome};
use framelake_lake::{Store, Writer};
use std::collections::BTreeSet;
use tokio::sync::Mutex;

/// The error that has a label start again, with only the plans that are left.
#[derive(Debug, thiserror::Error)]
#[error("labelling starts again without a plan that has failed its check: {cause}")]
pub struct Restart {
    pub plans_left: PlansLeft,
    cause: String,
}

/// The plan outcomes (used or refuted) that one task has recorded in the run's folder, each with its model's hash.
#[derive(Debug, Default)]
pub struct RecordedOutcomes(Mutex<BTreeSet<(String, Plan, PlanOutcome)>>);

/// The folders that a run has adopted sidecars from, each with the hash of a model and a plan that it used.
pub struct Donors(Vec<(String, String, Plan)>);

fn marker_path(run_folder: &str) -> String {
    format!("{run_folder}/retracted.json")
}

fn outcome_path(run_folder: &str, model: &str, plan: Plan) -> String {
    format!("{run_folder}/plans/{model}.{plan}.json")
}

/// The plans that are left, if the run's folder is marked as retracted.
pub async fn read_marker(store: &Store, run_folder: &str) -> Result<Option<PlansLeft>> {
    Ok(store.get(&marker_path(run_folder)).await?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

async fn write_marker(store: &Store, run_folder: &str, plans_left: &PlansLeft) -> Result<()> {
    store.create(&marker_path(run_folder), serde_json::to_vec(plans_left)?.into()).await.map(drop)
}

/// Records `outcome` at `path` unless a record is there. Returns false if the earlier record has another outcome.
async fn claim(store: &Store, path: &str, outcome: PlanOutcome) -> Result<bool> {
    let own = serde_json::to_vec(&outcome)?;
    Ok(store.create(path, own.clone().into()).await? || store.get(path).await?.is_some_and(|first| first == own))
}

/// Marks the run's folder, if any of its models has retracted its results in this process.
pub async fn mark_if_retracted(store: &Store, run_folder: &str, inference: &Inference) {
    let runners = inference.runners().await.into_iter();
    let plans_left: PlansLeft =
        runners.filter_map(|(hash, runner)| Some((hash, runner.retraction()?.plans_left))).collect();
    // The device's failure must end the run, and a store's would only have the task tried again.
    if !plans_left.is_empty()
        && let Err(error) = write_marker(store, run_folder, &plans_left).await
    {
        tracing::error!("{run_folder} has wrong results, and cannot be marked: delete it. {}", describe(&error));
    }
}

impl RecordedOutcomes {
    /// Records this process's new plan outcomes, and retracts the run if one contradicts an earlier record. This must
    /// succeed before a unit's values are stored.
    pub async fn update(&self, store: &Store, run_folder: &str, inference: &Inference) -> Result<()> {
        let mut recorded = self.0.lock().await;
        for (model, runner) in inference.runners().await {
            for (plan, outcome) in runner.plan_outcomes() {
                let entry = (model.clone(), plan, outcome);
                if !recorded.contains(&entry) && !claim(store, &outcome_path(run_folder, &model, plan), outcome).await?
                {
                    let allowed = inference.models.plans_left.get(&model).map_or(Plan::value_variants(), Vec::as_slice);
                    let is_left = |other: &Plan| !other.uses_fp16() && *other != plan && plan != Plan::Plain;
                    let plans_left = allowed.iter().copied().filter(is_left).collect();
                    write_marker(store, run_folder, &[(model, plans_left)].into()).await?;
                    bail!("the plan {plan} has failed a check, and other frames of this run were labelled with it");
                }
                recorded.insert(entry);
            }
        }
        Ok(())
    }
}

impl Donors {
    /// Records the plans that these folders have used as the run's own.
    pub async fn inherit(writer: &Writer, folders: &BTreeSet<String>) -> Result<Self> {
        let store = writer.store();
        let mut donors = Vec::new();
        for folder in folders {
            for file in store.list(&format!("{folder}/plans")).await?.objects {
                let name = file.location.filename().unwrap_or_default().trim_end_matches(".json");
                let Some((model, Ok(plan))) =
                    name.split_once('.').map(|(model, plan)| (model, Plan::from_str(plan, false)))
                else {
                    continue;
                };
                let outcome = store.get(file.location.as_ref()).await?;
                if outcome.is_some_and(|bytes| serde_json::from_slice(&bytes).ok() == Some(PlanOutcome::Used)) {
                    claim(store, &outcome_path(&writer.folder(), model, plan), PlanOutcome::Used).await?;
                    donors.push((folder.clone(), model.into(), plan));
                }
            }
        }
        Ok(Self(donors))
    }

    /// Keeps a retracted run from being committed. If the run's folder is marked, this deletes the run's files and
    /// fails, with `Restart` if plans are left. Otherwise it returns `outcome`, with `stopped` as an error's context. A
    /// lost executor may have marked a run that succeeded.
    pub async fn settle_retraction<T>(&self, writer: &Writer, outcome: Result<T>, stopped: &str) -> Result<T> {
        let store = writer.store();
        let (plans_left, error) = match (read_marker(store, &writer.folder()).await, outcome) {
            (Ok(Some(plans_left)), outcome) => (plans_left, outcome.err()),
            (Err(error), Ok(_)) | (_, Err(error)) => return Err(error.context(stopped.to_string())),
            (Ok(None), Ok(value)) => return Ok(value),
        };
        let error = error.unwrap_or_else(|| anyhow!("another process has found its results wrong"));
        for (folder, model, plan) in &self.0 {
            if plans_left.get(model).is_some_and(|left| !left.contains(plan)) {
                write_marker(store, folder, &plans_left).await?;
            }
        }
        writer.tidy(&[]).await;
        if plans_left.values().any(Vec::is_empty) {
            return Err(error.context("the GPU's results cannot be trusted, so nothing is stored"));
        }
        Err(Restart { plans_left, cause: describe(&error) }.into())
    }
}
