//! An image cell. It stays compressed in Arrow, and is decoded only by what needs its pixels.

use crate::image::{Image, Shape, planes};
use anyhow::{Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, LargeBinaryArray, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Int32Type};
use std::sync::{Arc, LazyLock};

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let numbers = ["width", "height", "channels", "bit_depth"].map(|name| (name, DataType::Int32));
    let rest = [("sample_type", DataType::Utf8), ("encoding", DataType::Utf8), ("data", DataType::LargeBinary)];
    numbers.into_iter().chain(rest).map(|(name, data_type)| Field::new(name, data_type, true)).collect()
});

pub fn data_type() -> DataType {
    DataType::Struct(FIELDS.clone())
}

fn sample_type(shape: Shape) -> &'static str {
    if shape.bytes_per_sample() == 1 { "uint8" } else { "uint16" }
}

/// Cells for frames of one shape, each compressed by [`planes::compress`].
pub fn to_array(shape: Shape, frames: &[Vec<u8>]) -> ArrayRef {
    let number = |value: u32| Arc::new(Int32Array::from_value(value as i32, frames.len())) as ArrayRef;
    let text = |value: &str| Arc::new(StringArray::new_repeated(value, frames.len())) as ArrayRef;
    let columns = vec![
        number(shape.width),
        number(shape.height),
        number(shape.channels.into()),
        number(shape.bit_depth.into()),
        text(sample_type(shape)),
        text(planes::ENCODING),
        Arc::new(LargeBinaryArray::from_iter_values(frames)),
    ];
    Arc::new(StructArray::new(FIELDS.clone(), columns, None))
}

/// A row's shape and compressed data. `array` must have this module's type.
pub fn encoded(array: &dyn Array, row: usize) -> Result<Option<(Shape, &[u8])>> {
    if array.is_null(row) {
        return Ok(None);
    }
    let columns = array.as_struct().columns();
    let number = |column: usize| columns[column].as_primitive::<Int32Type>().value(row);
    let text = |column: usize| columns[column].as_string::<i32>().value(row);
    let shape = Shape::new(number(0).try_into()?, number(1).try_into()?, number(2).try_into()?, number(3).try_into()?)?;
    ensure!(
        (text(4), text(5)) == (sample_type(shape), planes::ENCODING),
        "images of {} in the encoding {} need a newer framelake",
        text(4),
        text(5)
    );
    Ok(Some((shape, columns[6].as_binary::<i64>().value(row))))
}

pub fn get(array: &dyn Array, row: usize) -> Result<Option<Image>> {
    encoded(array, row)?.map(|(shape, data)| planes::decode(shape, data)).transpose()
}
