//! The record of how a model was trained. `framelake-train` writes it and the lake keeps it, so it is part of the
//! format: a new field must be optional.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// One training run: its settings, its learning curve and its data.
#[derive(Debug, Serialize, Deserialize)]
pub struct Training {
    /// The run's id, which is unique among all runs.
    pub id: String,
    /// The name of the run's folder.
    pub run: String,
    pub started_at: String,
    pub lake_version: i64,
    pub device: String,
    /// The number of weights that were trained.
    pub parameters: i64,
    /// The name of the metric that each epoch's `score` is in.
    pub metric: String,
    /// The epoch whose weights the model has.
    pub best_epoch: f64,
    /// The whole config, by dotted names.
    pub settings: BTreeMap<String, String>,
    /// The version of each Python package, by name.
    pub packages: BTreeMap<String, String>,
    pub epochs: Vec<Epoch>,
    pub videos: Vec<Video>,
}

/// One point of the learning curve.
#[derive(Debug, Serialize, Deserialize)]
pub struct Epoch {
    /// The number of epochs done. It can be fractional, since a classifier is also validated within an epoch.
    pub epoch: f64,
    pub learning_rate: f64,
    pub training_loss: f64,
    pub validation_loss: f64,
    pub score: f64,
    pub seconds: f64,
}

/// A video that the run took frames from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Video {
    pub video: String,
    /// `training`, `validation` or `unlabelled`.
    pub role: String,
    pub frames: i64,
}

impl Training {
    /// Reads the record from a JSON file.
    pub fn read(path: &Path) -> Result<Self> {
        let training: Self = serde_json::from_slice(&std::fs::read(path)?)?;
        ensure!(training.best().is_some(), "its best epoch, {}, is not among its epochs", training.best_epoch);
        Ok(training)
    }

    /// The epoch whose weights the model has.
    pub fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().find(|epoch| epoch.epoch == self.best_epoch)
    }
}
