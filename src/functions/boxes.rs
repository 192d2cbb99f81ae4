//! The SQL functions that filter a frame's bounding boxes, and turn boxes into masks and back.

use super::description::{Description, Kind};
use super::scalar::{Scalar, map_masks};
use anyhow::Result;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use framelake_analysis::boxes::{Detection, to_mask};
use framelake_lake::cells::{boxes, image, mask};
use itertools::Itertools;

pub const ABOVE: Scalar = Scalar {
    description: Description {
        name: "boxes_above",
        revision: 1,
        parameters: &[("boxes", Kind::Boxes), ("score", Kind::Number)],
        about: "The boxes with at least this score. A box with none counts as 1.",
        example: "SELECT video, avg(cardinality(boxes_above(boxes, 0.5))) FROM frames GROUP BY video",
    },
    returns: boxes::data_type,
    call: |arrays| {
        filter_boxes(arrays, |found, row| found.confidence() >= arrays[1].as_primitive::<Float64Type>().value(row))
    },
};

pub const OF_CLASS: Scalar = Scalar {
    description: Description {
        name: "boxes_of",
        revision: 1,
        parameters: &[("boxes", Kind::Boxes), ("class", Kind::Text)],
        about: "The boxes of one class.",
        example: "SELECT coco_eval(boxes_of(truth, 'hot spot'), boxes_of(boxes, 'hot spot'))['ap'] FROM frames",
    },
    returns: boxes::data_type,
    call: |arrays| filter_boxes(arrays, |found, row| found.class == arrays[1].as_string::<i32>().value(row)),
};

pub const FROM_MASK: Scalar = Scalar {
    description: Description {
        name: "boxes_from_mask",
        revision: 1,
        parameters: &[("mask", Kind::Mask), ("class", Kind::Text)],
        about: "A box of this class for each of `mask_regions`, with that region as its mask, and with no score.",
        example: "SELECT coco_eval(boxes_from_mask(truth, 'f'), boxes_from_mask(mask, 'f'), 'masks')['ar100'] FROM frames",
    },
    returns: boxes::data_type,
    call: |arrays| {
        let regions = |[mask]: [_; 1], row| Ok(Detection::of_regions(&mask, arrays[1].as_string::<i32>().value(row)));
        Ok(boxes::to_array(&map_masks(arrays, regions)?))
    },
};

pub const TO_MASK: Scalar = Scalar {
    description: Description {
        name: "mask_from_boxes",
        revision: 1,
        parameters: &[("image", Kind::Image), ("boxes", Kind::Boxes)],
        about: "A mask of the image's size with an instance for each box: its own mask, or else the pixels whose centres it\n\
            covers.",
        example: "SELECT frame, mask_area(mask_from_boxes(image, truth)) FROM frames WHERE truth IS NOT NULL",
    },
    returns: mask::data_type,
    call: |arrays| {
        let row = |row: usize| {
            let cells = image::encoded(&arrays[0], row)?.zip(boxes::get(&arrays[1], row)?);
            cells.map(|((shape, _), boxes)| to_mask(&boxes, shape.width, shape.height)).transpose()
        };
        Ok(mask::to_array(&(0..arrays[0].len()).map(row).collect::<Result<Vec<_>>>()?))
    },
};

/// Keeps the boxes of the first argument for which `wanted` holds, given the row. A NULL in either argument gives NULL.
fn filter_boxes(arrays: &[ArrayRef], wanted: impl Fn(&Detection, usize) -> bool) -> Result<ArrayRef> {
    let row = |row: usize| {
        let cell = boxes::get(&arrays[0], row)?.filter(|_| arrays[1].is_valid(row));
        Ok(cell.map(|boxes| boxes.into_iter().filter(|found| wanted(found, row)).collect_vec()))
    };
    Ok(boxes::to_array(&(0..arrays[0].len()).map(row).collect::<Result<Vec<_>>>()?))
}
