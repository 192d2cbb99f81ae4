//! The SQL aggregates in which each row has a weight: a quantile and a histogram.

use super::aggregate::Aggregate;
use super::description::{Description, Kind};
use super::samples;
use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::DataType;
use framelake_analysis::stats::Sample;
use framelake_lake::rows;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

const MAX_BINS: i64 = 100_000;

pub const QUANTILE: Aggregate = Aggregate {
    description: Description {
        name: "weighted_quantile",
        revision: 1,
        parameters: &[("value", Kind::Number), ("weight", Kind::Number), ("share", Kind::Number)],
        about: "An aggregate: the smallest value that has at least `share`, from 0 to 1, of the weight at or below it. That is\n\
            NumPy's `inverted_cdf`. Rows with a NULL are left out.",
        example: "SELECT video, weighted_quantile(diameter_mm, volume_mm3, 0.5) FROM fragments GROUP BY video",
    },
    returns: || DataType::Float64,
    new_state: || {
        samples::state(3, samples::arguments, |rows, share| {
            ensure!((0.0..=1.0).contains(&share), "the share must be from 0 to 1, but is {share}");
            Ok(Some(Arc::new(Float64Array::from(vec![weighted_sample(rows)?.quantile(share)]))))
        })
    },
};

pub const HISTOGRAM: Aggregate = Aggregate {
    description: Description {
        name: "weighted_histogram",
        revision: 1,
        parameters: &[("value", Kind::Number), ("weight", Kind::Number), ("width", Kind::Number)],
        about: "An aggregate: a list of bins from the first that has any weight to the last, at most 100,000. Each is a struct of\n\
            `low`, a multiple of `width`; `high`, which it stops short of; its `weight`; and its `share` of all the weight.",
        example: "SELECT unnest(weighted_histogram(diameter_mm, volume_mm3, 0.5)) AS bin FROM fragments",
    },
    returns: rows::list_type::<Bin>,
    new_state: || samples::state(3, samples::arguments, histogram),
};

/// One element of the result of `weighted_histogram`.
#[derive(Serialize, Deserialize)]
struct Bin {
    low: Option<f64>,
    high: Option<f64>,
    weight: Option<f64>,
    share: Option<f64>,
}

/// Gathers rows of a value and a weight, and refuses a negative weight.
pub(super) fn weighted_sample(rows: &[&[f64]]) -> Result<Sample> {
    ensure!(rows.iter().all(|row| row[1] >= 0.0), "a weight is negative");
    Ok(Sample::new(rows.iter().map(|row| (row[0], row[1]))))
}

/// The list of bins of this width, empty ones included, for rows of a value and a weight.
fn histogram(rows: &[&[f64]], width: f64) -> Result<Option<ArrayRef>> {
    ensure!(width > 0.0, "the width must be above 0, but is {width}");
    let sample = weighted_sample(rows)?;
    let filled = sample.histogram(width);
    let total = sample.total();
    let Some((&(first, _), &(last, _))) = filled.first().zip(filled.last()) else { return Ok(None) };
    ensure!(
        last.saturating_sub(first) < MAX_BINS && first.unsigned_abs() < 1 << 50,
        "a width of {width} gives more than {MAX_BINS} bins"
    );
    let weights: HashMap<i64, f64> = filled.into_iter().collect();
    // Dividing gives 0.3 where multiplying by 0.1 gives 0.30000000000000004.
    let edge = |number: i64| Some(if width < 1.0 { number as f64 / width.recip() } else { number as f64 * width });
    let bin = |number: i64| {
        let weight = weights.get(&number).copied().unwrap_or(0.0);
        Bin { low: edge(number), high: edge(number + 1), weight: Some(weight), share: Some(weight / total) }
    };
    rows::to_lists(&[Some((first..=last).map(bin).collect())]).map(Some)
}
