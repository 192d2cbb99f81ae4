//! The SQL functions that give an image's values and temperatures within a mask or within boxes.

use super::description::{Description, Kind};
use super::scalar::Scalar;
use anyhow::{Result, ensure};
use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use framelake_analysis::boxes::Detection;
use framelake_analysis::image::Image;
use framelake_analysis::image::thermal::Calibration;
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::inside::PixelStats;
use framelake_lake::cells::{boxes, calibration, image, mask};
use framelake_lake::rows;
use rayon::prelude::*;

const CALIBRATION: (&str, Kind) = ("calibration", Kind::Optional(&Kind::Calibration));

pub const MASK_STATS: Scalar = Scalar {
    description: Description {
        name: "mask_stats",
        revision: 1,
        parameters: &[("image", Kind::Image), ("mask", Kind::Mask), CALIBRATION],
        about: "A struct of the image's values within the mask: `pixels`, `min`, `max`, `mean`, and `max_x` and `max_y` of the\n\
            first pixel with the maximum. Pass the column `calibration` of `frames` for `min_c`, `max_c` and `mean_c`, in\n\
            degrees Celsius. Where a video has no [calibration](infrared.md#temperatures), only those are NULL.",
        example: "SELECT frame, mask_stats(image, mask)['mean'] FROM frames",
    },
    returns: || DataType::Struct(rows::fields::<PixelStats>()),
    call: |arrays| {
        let measure = |image: &Image, mask: Mask, calibration| {
            let same_size = (mask.width, mask.height) == (image.shape.width, image.shape.height);
            ensure!(same_size, "the mask and the frame differ in size");
            Ok(PixelStats::of(image, &mask.foreground(), calibration))
        };
        rows::to_structs(each_row(arrays, mask::get, measure)?)
    },
};

pub const BOX_STATS: Scalar = Scalar {
    description: Description {
        name: "box_stats",
        revision: 1,
        parameters: &[("image", Kind::Image), ("boxes", Kind::Boxes), CALIBRATION],
        about: "A list with the struct of `mask_stats` for each box, over the pixels that `mask_from_boxes` gives it.",
        example: "SELECT frame, b['class'], s['max_c']\n\
            FROM (SELECT frame, unnest(boxes) AS b, unnest(box_stats(image, boxes, calibration)) AS s FROM frames)",
    },
    returns: rows::list_type::<PixelStats>,
    call: |arrays| {
        let measure = |image: &Image, boxes: Vec<Detection>, calibration| {
            let pixels = boxes.iter().map(|found| found.pixels(image.shape.width, image.shape.height));
            pixels.map(|pixels| Ok(PixelStats::of(image, &pixels?, calibration))).collect::<Result<Vec<_>>>()
        };
        rows::to_lists(&each_row(arrays, boxes::get, measure)?)
    },
};

/// Applies `measure` to each row's image, mask or boxes (which `get` reads) and optional calibration, in parallel.
fn each_row<Cell, T: Send>(
    arrays: &[ArrayRef],
    get: fn(&dyn Array, usize) -> Result<Option<Cell>>,
    measure: impl Fn(&Image, Cell, Option<Calibration>) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    let row = |row: usize| {
        let Some(cell) = get(&arrays[1], row)? else { return Ok(None) };
        let calibration = arrays.get(2).and_then(|array| calibration::get(array, row));
        image::get(&arrays[0], row)?.map(|image| measure(&image, cell, calibration)).transpose()
    };
    (0..arrays[0].len()).into_par_iter().map(row).collect()
}
