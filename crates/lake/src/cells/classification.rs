//! The Arrow type of a classifier's result for a frame: the likeliest class with its probability, and the probability
//! of each class.

use crate::rows;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One frame's result. The fields are optional so that, for a frame with no result, each field reads as NULL in SQL.
#[derive(Default, Serialize, Deserialize)]
pub struct Classification {
    class: Option<String>,
    score: Option<f64>,
    scores: Option<BTreeMap<String, f64>>,
}

pub fn data_type() -> DataType {
    DataType::Struct(rows::fields::<Classification>())
}

impl Classification {
    /// Pairs each class with its score. Of equally likely classes, the first wins.
    pub fn new(classes: &[String], scores: &[f32]) -> Self {
        let all = || classes.iter().cloned().zip(scores.iter().map(|&score| f64::from(score)));
        let (class, score) = all().reduce(|best, next| if next.1 > best.1 { next } else { best }).unzip();
        Self { class, score, scores: Some(all().collect()) }
    }
}
