//! Finds the columns that hold images, which the optimizer rules keep out of operators that buffer rows.

use arrow::datatypes::{DataType, Fields};
use framelake_lake::cells::image;

/// Whether the type is an image, or a struct or list with an image inside.
pub fn holds_pixels(data_type: &DataType) -> bool {
    match data_type {
        _ if *data_type == image::data_type() => true,
        DataType::Struct(fields) => has_pixels(fields),
        DataType::List(item) => holds_pixels(item.data_type()),
        _ => false,
    }
}

/// Whether any of the fields holds an image.
pub fn has_pixels(fields: &Fields) -> bool {
    fields.iter().any(|field| holds_pixels(field.data_type()))
}
