//! The tables `trainings`, `training_epochs` and `training_videos`, made from the training records that are stored with
//! the lake's models.

use crate::model;
use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use framelake_infer::Training;
use framelake_lake::entries::Model;
use framelake_lake::{Snapshot, rows};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Which of the three tables is meant. `Runs` is `trainings`, with a row for each training run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TrainingTable {
    Runs,
    Epochs,
    Videos,
}

/// One version of a model, with the record of the run that trained it.
pub struct TrainedModel {
    pub model: Model,
    pub training: Training,
}

/// A row of `trainings`. The score and the loss are those of the best epoch.
#[derive(Serialize, Deserialize)]
pub struct RunRow {
    model: String,
    version: i64,
    run: String,
    description: Option<String>,
    metric: String,
    score: f64,
    validation_loss: f64,
    best_epoch: f64,
    epochs: f64,
    seconds: f64,
    parameters: i64,
    training_frames: i64,
    validation_frames: i64,
    lake_version: i64,
    device: String,
    started_at: String,
    id: String,
    model_hash: String,
    settings: BTreeMap<String, String>,
    packages: BTreeMap<String, String>,
}

/// A row of `training_epochs`.
#[derive(Serialize, Deserialize)]
struct EpochRow {
    model: String,
    version: i64,
    epoch: f64,
    learning_rate: f64,
    training_loss: f64,
    validation_loss: f64,
    score: f64,
    seconds: f64,
}

/// A row of `training_videos`: a video that a run used for training or for validation.
#[derive(Serialize, Deserialize)]
struct VideoRow {
    model: String,
    version: i64,
    video: String,
    role: String,
    frames: i64,
}

/// Every version of a model that has a record.
pub async fn list(snapshot: &Snapshot) -> Result<Vec<TrainedModel>> {
    let mut reads = Vec::new();
    for model in snapshot.models().await?.values() {
        reads.extend(model.training.as_ref().map(|file| async move {
            anyhow::Ok(TrainedModel { model: model.clone(), training: model::training(&snapshot.store, file).await? })
        }));
    }
    futures::stream::iter(reads).buffered(16).try_collect().await
}

impl TrainingTable {
    pub fn fields(self) -> Fields {
        match self {
            Self::Runs => rows::fields::<RunRow>(),
            Self::Epochs => rows::fields::<EpochRow>(),
            Self::Videos => rows::fields::<VideoRow>(),
        }
    }

    pub fn rows(self, all: &[TrainedModel]) -> Result<RecordBatch> {
        match self {
            Self::Runs => rows::to_batch(&all.iter().map(TrainedModel::run).collect::<Result<Vec<_>>>()?),
            Self::Epochs => rows::to_batch(&all.iter().flat_map(TrainedModel::epochs).collect_vec()),
            Self::Videos => rows::to_batch(&all.iter().flat_map(TrainedModel::videos).collect_vec()),
        }
    }
}

impl TrainedModel {
    /// The model's row of `trainings`.
    pub fn run(&self) -> Result<RunRow> {
        let Self { model, training } = self;
        let best = training.best().context("a training's record has no best epoch")?;
        let frames = |role: &str| training.videos.iter().filter(|video| video.role == role).map(|v| v.frames).sum();
        Ok(RunRow {
            model: model.name.clone(),
            version: model.version,
            run: training.run.clone(),
            description: training.settings.get("description").cloned(),
            metric: training.metric.clone(),
            score: best.score,
            validation_loss: best.validation_loss,
            best_epoch: best.epoch,
            epochs: training.epochs.last().map_or(0.0, |last| last.epoch),
            seconds: training.epochs.iter().map(|epoch| epoch.seconds).sum(),
            parameters: training.parameters,
            training_frames: frames("training"),
            validation_frames: frames("validation"),
            lake_version: training.lake_version,
            device: training.device.clone(),
            started_at: training.started_at.clone(),
            id: training.id.clone(),
            model_hash: model.hash.clone(),
            settings: training.settings.clone(),
            packages: training.packages.clone(),
        })
    }

    fn epochs(&self) -> impl Iterator<Item = EpochRow> {
        self.training.epochs.iter().map(|epoch| EpochRow {
            model: self.model.name.clone(),
            version: self.model.version,
            epoch: epoch.epoch,
            learning_rate: epoch.learning_rate,
            training_loss: epoch.training_loss,
            validation_loss: epoch.validation_loss,
            score: epoch.score,
            seconds: epoch.seconds,
        })
    }

    fn videos(&self) -> impl Iterator<Item = VideoRow> {
        self.training.videos.iter().map(|video| VideoRow {
            model: self.model.name.clone(),
            version: self.model.version,
            video: video.video.clone(),
            role: video.role.clone(),
            frames: video.frames,
        })
    }
}
