//! The Arrow types of images, masks, boxes and the like, which are the same in Parquet and in SQL.

pub mod boxes;
pub mod calibration;
pub mod circles;
pub mod classification;
pub mod image;
pub mod mask;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use std::sync::Arc;

/// A column type's name for users: `image`, `mask`, `boxes`, `circles`, `class`, or Arrow's name for any other type.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        cell if *cell == image::data_type() => "image".into(),
        cell if *cell == mask::data_type() => "mask".into(),
        cell if *cell == boxes::data_type() => "boxes".into(),
        cell if *cell == circles::data_type() => "circles".into(),
        cell if *cell == classification::data_type() => "class".into(),
        other => other.to_string(),
    }
}

/// Makes the fields of each NULL struct NULL too. Arrow leaves open what they hold, and DataFusion shows it.
pub fn with_nulls_in_fields(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let Some(whole) = array.as_struct_opt() else { return Ok(array.clone()) };
    let field = |column: &ArrayRef| match whole.null_count() {
        0 => with_nulls_in_fields(column),
        _ => with_nulls_in_fields(&nullif(column, &is_null(whole)?)?),
    };
    let columns = whole.columns().iter().map(field).collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(
        whole.fields().clone(),
        columns,
        whole.nulls().cloned(),
        whole.len(),
    )?))
}
