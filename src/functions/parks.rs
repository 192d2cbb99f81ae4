//! The SQL functions that fit and evaluate Parks' distribution of fragment sizes.

use super::aggregate::Aggregate;
use super::description::{Description, Kind};
use super::samples;
use super::scalar::Scalar;
use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, AsArray, Float64Array, StructArray};
use arrow::datatypes::{DataType, Float64Type};
use framelake_analysis::stats::parks;
use framelake_lake::rows;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const FIT: Aggregate = Aggregate {
    description: Description {
        name: "parks_fit",
        revision: 1,
        parameters: &[("diameter", Kind::Number), ("smallest", Kind::Number)],
        about: "An aggregate: the maximum-likelihood fit of [Parks' distribution](physics.md#parks-distribution) to the diameters\n\
            from `smallest` up, allowing for the unseen ones below. It is NULL with fewer than 10.\n\n\
            | field | meaning |\n\
            |---|---|\n\
            | `beta`, `beta_error` | the parameter, per unit of the diameter, and its standard error |\n\
            | `fitted` | how many diameters reach `smallest` |\n\
            | `ks_distance` | the largest difference between the fitted and the observed cumulative shares |\n\
            | `p_value` | of Pearson's test over up to 10 equally likely bins; NULL with fewer than 20 diameters |",
        example: "SELECT video, parks_fit(diameter_mm, 0.3) FROM fragments GROUP BY video",
    },
    returns: || DataType::Struct(rows::fields::<Fit>()),
    new_state: || samples::state(2, samples::arguments, fit),
};

pub const CDF: Scalar = Scalar {
    description: Description {
        name: "parks_cdf",
        revision: 1,
        parameters: &[("diameter", Kind::Number), ("beta", Kind::Number)],
        about: "The share of all fragments, by number, that Parks' distribution puts below this diameter.",
        example: "SELECT video, parks_cdf(parks_smallest_mm, parks_beta_per_mm) AS too_small_to_fit FROM shots",
    },
    returns: || DataType::Float64,
    call: |arrays| {
        let [diameters, betas] = [0, 1].map(|i| arrays[i].as_primitive::<Float64Type>());
        ensure!(betas.iter().flatten().all(|beta| beta > 0.0), "beta must be above 0");
        let share = |(diameter, beta): (Option<f64>, Option<f64>)| Some(1.0 - parks::survival(diameter? * beta?));
        Ok(Arc::new(diameters.iter().zip(betas).map(share).collect::<Float64Array>()))
    },
};

/// The result of `parks_fit`. The fields are optional so that they can be NULL when the whole struct is NULL.
#[derive(Serialize, Deserialize)]
struct Fit {
    beta: Option<f64>,
    beta_error: Option<f64>,
    fitted: Option<i64>,
    ks_distance: Option<f64>,
    p_value: Option<f64>,
}

/// Fits the diameters, one in each row, that reach `smallest`. Too few give None.
fn fit(rows: &[&[f64]], smallest: f64) -> Result<Option<ArrayRef>> {
    ensure!(smallest >= 0.0, "the smallest diameter must be 0 or more, but is {smallest}");
    let Some(fit) = parks::fit(rows.iter().map(|row| row[0]), smallest) else { return Ok(None) };
    let row = Fit {
        beta: Some(fit.beta),
        beta_error: Some(fit.beta_error),
        fitted: Some(fit.fitted),
        ks_distance: Some(fit.ks_distance),
        p_value: fit.p_value,
    };
    Ok(Some(Arc::new(StructArray::from(rows::to_batch(&[row])?))))
}
