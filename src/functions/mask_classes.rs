//! The SQL functions that select or set the class of a mask's pixels.

use super::description::{Description, Kind};
use super::scalar::{Scalar, map_masks};
use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use framelake_analysis::mask::Mask;
use framelake_lake::cells::mask;

const PARAMETERS: &[(&str, Kind)] = &[("mask", Kind::Mask), ("class", Kind::Integer)];

pub const OF_CLASS: Scalar = Scalar {
    description: Description {
        name: "mask_of",
        revision: 1,
        parameters: PARAMETERS,
        about: "The part of a mask that has this [class](cards.md#classes).",
        example: "SELECT class, pixel_scores(mask_of(truth, class), mask_of(mask, class))['dice']\n\
            FROM frames CROSS JOIN (VALUES (1), (2)) AS classes(class) GROUP BY class",
    },
    returns: mask::data_type,
    call: |arrays| by_class(arrays, |mask, class| mask.of_class(class)),
};

pub const WITH_CLASS: Scalar = Scalar {
    description: Description {
        name: "mask_as",
        revision: 1,
        parameters: PARAMETERS,
        about: "The mask with all of it in this class. `mask_union` then joins masks of different classes into one.",
        example: "SELECT mask_union(mask_as(truth, 1), mask_as(mask_difference(mask, truth), 2)) FROM frames",
    },
    returns: mask::data_type,
    call: |arrays| by_class(arrays, |mask, class| mask.with_class(Some(class))),
};

/// Applies `change` to each row's mask and class number.
fn by_class(arrays: &[ArrayRef], change: impl Fn(Mask, i32) -> Mask) -> Result<ArrayRef> {
    let row = |[mask]: [Mask; 1], row: usize| {
        let class = i32::try_from(arrays[1].as_primitive::<Int64Type>().value(row)).ok().filter(|&class| class > 0);
        Ok(change(mask, class.context("classes count from 1")?))
    };
    Ok(mask::to_array(&map_masks(arrays, row)?))
}
