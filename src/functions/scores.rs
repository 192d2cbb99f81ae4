//! The SQL aggregates that score a column of masks against the ground truth, by pixels or by objects.
//!
//! Each keeps four numbers from a frame: the three counts of `Totals`, and the function's setting.

use super::aggregate::Aggregate;
use super::description::{Description, Kind};
use super::samples;
use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use framelake_analysis::mask::{Mask, matches};
use framelake_lake::cells::mask;
use framelake_lake::rows;
use serde::{Deserialize, Serialize};

pub const PIXELS: Aggregate = Aggregate {
    description: Description {
        name: "pixel_scores",
        revision: 1,
        parameters: &[("truth", Kind::Mask), ("found", Kind::Mask), ("beta", Kind::Optional(&Kind::Number))],
        about: "An aggregate over the pixels of all frames together: a struct of `iou`, `dice`, `f_beta`, `precision` and `recall`.\n\
            `beta` is 1 unless given, and a larger one favours recall. A ratio of nothing to nothing is NULL. Frames where\n\
            either mask is NULL are left out, and `frames` says how many were scored. For a mean over frames, use `mask_iou`.",
        example: "SELECT video, pixel_scores(truth, mask, 0.5)['f_beta'] FROM frames GROUP BY video",
    },
    returns: || DataType::Struct(rows::fields::<PixelScores>()),
    new_state: || {
        samples::state(
            4,
            |arrays, row| {
                let (truth, found, beta) = masks_and_setting(arrays, row, 1.0)?;
                ensure!(beta > 0.0, "beta must be above 0, but is {beta}");
                Ok(truth.overlap(&found)?.into_iter().chain([beta]).collect())
            },
            |rows, beta| {
                let totals = Totals::of(rows);
                let scores = PixelScores {
                    iou: ratio(totals.both, totals.truth + totals.found - totals.both),
                    dice: totals.f_score(1.0),
                    f_beta: totals.f_score(beta),
                    precision: ratio(totals.both, totals.found),
                    recall: ratio(totals.both, totals.truth),
                    frames: Some(rows.len() as i64),
                };
                rows::to_structs(vec![Some(scores)]).map(Some)
            },
        )
    },
};

pub const OBJECTS: Aggregate = Aggregate {
    description: Description {
        name: "object_scores",
        revision: 1,
        parameters: &[("truth", Kind::Mask), ("found", Kind::Mask), ("least_iou", Kind::Optional(&Kind::Number))],
        about: "An aggregate over the objects of all frames together, which are those of `mask_regions`. In each frame they are\n\
            paired one to one, the highest IoU first, down to `least_iou`, which is 0.5 unless given. The result is a struct of\n\
            `precision`, `recall`, `f1`, `pairs`, `true_objects`, `found_objects` and `frames`. NULL is as in `pixel_scores`.",
        example: "SELECT object_scores(truth, mask)['recall'] FROM frames",
    },
    returns: || DataType::Struct(rows::fields::<ObjectScores>()),
    new_state: || {
        samples::state(
            4,
            |arrays, row| {
                let (truth, found, min_iou) = masks_and_setting(arrays, row, 0.5)?;
                ensure!(0.0 < min_iou && min_iou <= 1.0, "least_iou must be above 0 and at most 1, but is {min_iou}");
                let matches::Matches { pairs, regions: [truth, found] } = matches::count(&truth, &found, min_iou)?;
                Ok(vec![pairs as f64, truth as f64, found as f64, min_iou])
            },
            |rows, _| {
                let totals = Totals::of(rows);
                let scores = ObjectScores {
                    precision: ratio(totals.both, totals.found),
                    recall: ratio(totals.both, totals.truth),
                    f1: totals.f_score(1.0),
                    pairs: Some(totals.both as i64),
                    true_objects: Some(totals.truth as i64),
                    found_objects: Some(totals.found as i64),
                    frames: Some(rows.len() as i64),
                };
                rows::to_structs(vec![Some(scores)]).map(Some)
            },
        )
    },
};

/// The result of `pixel_scores`.
#[derive(Default, Serialize, Deserialize)]
struct PixelScores {
    iou: Option<f64>,
    dice: Option<f64>,
    f_beta: Option<f64>,
    precision: Option<f64>,
    recall: Option<f64>,
    frames: Option<i64>,
}

/// The result of `object_scores`.
#[derive(Default, Serialize, Deserialize)]
struct ObjectScores {
    precision: Option<f64>,
    recall: Option<f64>,
    f1: Option<f64>,
    pairs: Option<i64>,
    true_objects: Option<i64>,
    found_objects: Option<i64>,
    frames: Option<i64>,
}

/// The number of pixels or objects that are in both masks, in the true one and in the found one, over all frames.
struct Totals {
    both: f64,
    truth: f64,
    found: f64,
}

impl Totals {
    fn of(rows: &[&[f64]]) -> Self {
        let [both, truth, found] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column]).sum());
        Self { both, truth, found }
    }

    fn f_score(&self, beta: f64) -> Option<f64> {
        ratio((1.0 + beta * beta) * self.both, beta * beta * self.truth + self.found)
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A row's true mask, its found mask, and the optional third argument or else `default`.
fn masks_and_setting(arrays: &[ArrayRef], row: usize, default: f64) -> Result<(Mask, Mask, f64)> {
    let mask = |column: usize| mask::get(&arrays[column], row)?.context("no mask");
    Ok((mask(0)?, mask(1)?, arrays.get(2).map_or(default, |setting| setting.as_primitive::<Float64Type>().value(row))))
}
