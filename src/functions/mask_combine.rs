//! The SQL functions for set operations on two masks.

use super::description::Description;
use super::mask_measure::TWO_MASKS;
use super::scalar::{Scalar, map_masks};
use anyhow::Result;
use arrow::array::ArrayRef;
use framelake_lake::cells::mask;

pub const UNION: Scalar = Scalar {
    description: Description {
        name: "mask_union",
        revision: 1,
        parameters: TWO_MASKS,
        about: "The pixels in either mask. The result has no instances.",
        example: "SELECT mask_union(mask, truth) FROM frames",
    },
    returns: mask::data_type,
    call: |arrays| combine(arrays, |a, b| a || b),
};

pub const INTERSECTION: Scalar = Scalar {
    description: Description {
        name: "mask_intersection",
        revision: 1,
        parameters: TWO_MASKS,
        about: "The pixels in both masks. The result has no instances.",
        example: "SELECT sum(mask_area(mask_intersection(mask, truth))) * 1.0 / sum(mask_area(truth)) AS recall FROM frames",
    },
    returns: mask::data_type,
    call: |arrays| combine(arrays, |a, b| a && b),
};

pub const DIFFERENCE: Scalar = Scalar {
    description: Description {
        name: "mask_difference",
        revision: 1,
        parameters: TWO_MASKS,
        about: "The pixels in `a` that are not in `b`. The result has no instances.",
        example: "SELECT frame, mask_area(mask_difference(truth, mask)) AS missed FROM frames",
    },
    returns: mask::data_type,
    call: |arrays| combine(arrays, |a, b| a && !b),
};

pub const WITHIN: Scalar = Scalar {
    description: Description {
        name: "mask_within",
        revision: 1,
        parameters: TWO_MASKS,
        about: "The objects of `a` that have at least half of their pixels in `b`, each whole and with its instance and class.",
        example: "SELECT object_scores(mask_within(truth, checked), mask_within(mask, checked)) FROM frames('truth')",
    },
    returns: mask::data_type,
    call: |arrays| Ok(mask::to_array(&map_masks(arrays, |[a, b], _| a.within(&b))?)),
};

/// Makes each row's mask of the pixels for which `keep` holds, given whether each of the two masks has the pixel.
fn combine(arrays: &[ArrayRef], keep: fn(bool, bool) -> bool) -> Result<ArrayRef> {
    Ok(mask::to_array(&map_masks(arrays, |[a, b], _| a.combine(&b, keep))?))
}
