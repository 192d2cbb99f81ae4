//! The SQL function `scale_table`. It gives the intensity scaling of a model's card (its settings file) as lookup
//! tables, so that training need not implement the scaling again. A count is a raw pixel value.

use super::description::{Description, Kind};
use super::scalar::Scalar;
use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use framelake_analysis::image::scale::Scale;
use framelake_lake::cells::image;
use framelake_lake::rows;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub const SCALE_TABLE: Scalar = Scalar {
    description: Description {
        name: "scale_table",
        revision: 1,
        parameters: &[("image", Kind::Image), ("scale", Kind::Text)],
        about: "What a model is given for each count of the image. `scale` is a card's [`[scale]`](cards.md#scaling) as JSON.\n\
            The result is a struct of `first`, the image's lowest count, and `channels`, a list for each value of `mean` or\n\
            `std`, or else one. Each has the float32 for every count from the lowest to the highest.",
        example: "SELECT scale_table(image, '{\"method\": \"minmax\"}')['first'] FROM frames LIMIT 1",
    },
    returns: || DataType::Struct(rows::fields::<LookupTables>()),
    call: |arrays| {
        rows::to_structs(
            (0..arrays[0].len()).into_par_iter().map(|row| lookup_tables(arrays, row)).collect::<Result<_>>()?,
        )
    },
};

/// The function's result. The fields are optional so that they can be NULL when the whole struct is NULL.
#[derive(Default, Serialize, Deserialize)]
struct LookupTables {
    first: Option<i64>,
    channels: Option<Vec<Vec<f32>>>,
}

fn lookup_tables(arrays: &[ArrayRef], row: usize) -> Result<Option<LookupTables>> {
    let Some(image) = image::get(&arrays[0], row)?.filter(|_| arrays[1].is_valid(row)) else { return Ok(None) };
    let scale: Scale =
        serde_json::from_value(arrays[1].as_string::<i32>().value(row).parse().context("the scale is not JSON")?)?;
    let channels = if scale.differs_by_channel() { 3 } else { 1 };
    scale.check(channels)?;
    let fitted = scale.fit(&image);
    let tables: Vec<_> = (0..channels).map(|channel| fitted.table(channel)).collect();
    Ok(Some(LookupTables {
        first: Some(image.shape.value(tables[0].first)),
        channels: Some(tables.into_iter().map(|table| table.values).collect()),
    }))
}
