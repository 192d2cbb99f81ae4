//! The record of how a model was trained. `framelake-train` writes it and the lake keeps it, so it is part of the
//! format: a new field must be optional.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Debug, Serialize, Deserialize)]
pub struct Training {
    /// Unique among all runs.
    pub id: String,
    /// The name of its folder.
    pub run: String,
    pub started_at: String,
    pub lake_version: i64,
    pub device: String,
    /// The number of weights that were trained.
    pub parameters: i64,
    /// What an epoch's `score` is.
    pub metric: String,
    /// The epoch whose weights the model has.
    pub best_epoch: f64,
    /// The whole config, by dotted names.
    pub settings: BTreeMap<String, String>,
    pub packages: BTreeMap<String, String>,
    pub epochs: Vec<Epoch>,
    pub videos: Vec<Video>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Epoch {
    /// How many are done. A classifier is validated within them too.
    pub epoch: f64,
    pub learning_rate: f64,
    pub training_loss: f64,
    pub validation_loss: f64,
    pub score: f64,
    pub seconds: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Video {
    pub video: String,
    /// `training`, `validation` or `unlabelled`.
    pub role: String,
    pub frames: i64,
}

impl Training {
    pub fn read(path: &Path) -> Result<Self> {
        let training: Self = serde_json::from_slice(&std::fs::read(path)?)?;
        ensure!(training.best().is_some(), "its best epoch, {}, is not among its epochs", training.best_epoch);
        Ok(training)
    }

    pub fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().find(|epoch| epoch.epoch == self.best_epoch)
    }
}
