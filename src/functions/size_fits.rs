//! The SQL aggregates that fit the log-normal and the Rosin-Rammler distributions to weighted sizes.

use super::aggregate::Aggregate;
use super::description::{Description, Kind};
use super::samples;
use super::weighted::weighted_sample;
use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, StructArray};
use arrow::datatypes::DataType;
use framelake_analysis::measure::MIN_FITTED;
use framelake_analysis::stats::{Sample, size_fits};
use framelake_lake::rows;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const PARAMETERS: &[(&str, Kind)] = &[("diameter", Kind::Number), ("weight", Kind::Number)];

pub const LOG_NORMAL: Aggregate = Aggregate {
    description: Description {
        name: "log_normal_fit",
        revision: 1,
        parameters: PARAMETERS,
        about: "An aggregate: the maximum-likelihood fit of a log-normal distribution, as a struct of its `median` and its\n\
            geometric standard deviation `gsd`. It is NULL with fewer than 10 diameters.",
        example: "SELECT log_normal_fit(diameter_mm, volume_mm3) FROM fragments",
    },
    returns: || DataType::Struct(rows::fields::<LogNormal>()),
    new_state: || {
        samples::state(3, with_no_setting, |rows, _| {
            let fit = sizes(rows)?.and_then(|sizes| size_fits::log_normal(&sizes));
            fit.map(|[median, gsd]| to_struct(LogNormal { median: Some(median), gsd: Some(gsd) })).transpose()
        })
    },
};

pub const ROSIN_RAMMLER: Aggregate = Aggregate {
    description: Description {
        name: "rosin_rammler_fit",
        revision: 1,
        parameters: PARAMETERS,
        about: "An aggregate: the maximum-likelihood fit of the distribution in which the share above d is exp(−(d / size)ⁿ),\n\
            as a struct of `size` and `n`. It is NULL with fewer than 10 diameters, or if they are all but equal.",
        example: "SELECT rosin_rammler_fit(diameter_mm, volume_mm3) FROM fragments",
    },
    returns: || DataType::Struct(rows::fields::<RosinRammler>()),
    new_state: || {
        samples::state(3, with_no_setting, |rows, _| {
            let fit = sizes(rows)?.and_then(|sizes| size_fits::rosin_rammler(&sizes));
            fit.map(|[size, n]| to_struct(RosinRammler { size: Some(size), n: Some(n) })).transpose()
        })
    },
};

/// The result of `log_normal_fit`. The fields are optional so that they can be NULL when the whole struct is NULL.
#[derive(Serialize, Deserialize)]
struct LogNormal {
    median: Option<f64>,
    gsd: Option<f64>,
}

/// The result of `rosin_rammler_fit`.
#[derive(Serialize, Deserialize)]
struct RosinRammler {
    size: Option<f64>,
    n: Option<f64>,
}

/// A row's arguments, and a constant in the place of the setting that these functions lack.
fn with_no_setting(arrays: &[ArrayRef], row: usize) -> Result<Vec<f64>> {
    Ok([samples::arguments(arrays, row)?, vec![0.0]].concat())
}

/// The sample of rows of a diameter and a weight, unless they are too few to fit.
fn sizes(rows: &[&[f64]]) -> Result<Option<Sample>> {
    ensure!(rows.iter().all(|row| row[0] > 0.0), "a diameter is not above 0");
    Ok(Some(weighted_sample(rows)?).filter(|sample| sample.pairs().count() >= MIN_FITTED))
}

fn to_struct<T: Serialize + DeserializeOwned>(fit: T) -> Result<ArrayRef> {
    Ok(Arc::new(StructArray::from(rows::to_batch(&[fit])?)))
}
