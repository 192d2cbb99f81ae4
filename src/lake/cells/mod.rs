//! The Arrow types of an image, a mask and circles, which are the same in Parquet and in SQL.

pub mod circles;
pub mod image;
pub mod mask;

use arrow::datatypes::DataType;

/// `image`, `mask`, `circles`, or Arrow's name for any other type.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        cell if *cell == image::data_type() => "image".into(),
        cell if *cell == mask::data_type() => "mask".into(),
        cell if *cell == circles::data_type() => "circles".into(),
        other => other.to_string(),
    }
}
