//! The SQL function `image_stats`, which summarises an image's pixel values.

use super::description::{Description, Kind};
use super::scalar::Scalar;
use anyhow::Result;
use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use framelake_lake::cells::image;
use framelake_lake::rows;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub const IMAGE_STATS: Scalar = Scalar {
    description: Description {
        name: "image_stats",
        revision: 1,
        parameters: &[("image", Kind::Image)],
        about: "A struct with the `min`, `max`, `sum` and `mean` of the stored values, over all channels.",
        example: "SELECT frame, image_stats(image)['mean'] AS brightness FROM frames",
    },
    returns: || DataType::Struct(rows::fields::<Stats>()),
    call: image_stats,
};

/// The function's result. The fields are optional so that they can be NULL when the whole struct is NULL.
#[derive(Default, Serialize, Deserialize)]
struct Stats {
    min: Option<i64>,
    max: Option<i64>,
    sum: Option<i64>,
    mean: Option<f64>,
}

fn image_stats(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let images = &arrays[0];
    let measure = |row: usize| {
        let Some(image) = image::get(images, row)? else { return Ok(None) };
        let (min, max) = image.min_max();
        let shape = image.shape;
        let sum = image.sum() as i64 + shape.value(0) * shape.samples() as i64;
        Ok(Some(Stats {
            min: Some(shape.value(min)),
            max: Some(shape.value(max)),
            sum: Some(sum),
            mean: Some(sum as f64 / image.samples.len() as f64),
        }))
    };
    rows::to_structs((0..images.len()).into_par_iter().map(measure).collect::<Result<_>>()?)
}
