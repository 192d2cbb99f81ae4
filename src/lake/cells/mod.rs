//! The Arrow types of images, masks, boxes and the like, which are the same in Parquet and in SQL.

pub mod boxes;
pub mod calibration;
pub mod circles;
pub mod image;
pub mod mask;
pub mod verdict;

use arrow::datatypes::DataType;

/// `image`, `mask`, `boxes`, `circles`, `class`, or Arrow's name for any other type.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        cell if *cell == image::data_type() => "image".into(),
        cell if *cell == mask::data_type() => "mask".into(),
        cell if *cell == boxes::data_type() => "boxes".into(),
        cell if *cell == circles::data_type() => "circles".into(),
        cell if *cell == verdict::data_type() => "class".into(),
        other => other.to_string(),
    }
}
