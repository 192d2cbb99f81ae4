//! Converts frames to and from Arrow. An image cell, which is one row of a column of images, stays compressed, and is
//! decoded only by what needs its pixels.

use anyhow::{Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, LargeBinaryBuilder, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Int32Type};
use bytes::Bytes;
use framelake_analysis::image::encoding::{self, Encoded, Encoding};
use framelake_analysis::image::{Image, Shape};
use std::sync::{Arc, LazyLock};

/// The fields of [`data_type`].
static FIELDS: LazyLock<Fields> = LazyLock::new(|| fields(DataType::LargeBinary));

/// The fields of an image, with `data` as the type of its compressed bytes. The functions below rely on their order.
fn fields(data: DataType) -> Fields {
    let numbers = ["width", "height", "channels", "bit_depth"].map(|name| (name, DataType::Int32));
    let rest = [("sample_type", DataType::Utf8), ("encoding", DataType::Utf8), ("data", data)];
    numbers.into_iter().chain(rest).map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// The Arrow type of a column of images, as it is stored and as queries see it.
pub fn data_type() -> DataType {
    DataType::Struct(FIELDS.clone())
}

/// The Arrow type for reading images with no copy: each row's bytes are a view into the buffer of the Parquet file that
/// was read. A query never gets this type, since one row would keep the whole file in memory.
pub fn borrowed_type() -> DataType {
    DataType::Struct(fields(DataType::BinaryView))
}

/// The NumPy name of the samples' type, as the `sample_type` field stores it.
fn sample_type(shape: Shape) -> &'static str {
    match (shape.signed, shape.bit_depth) {
        (true, 8) => "int8",
        (true, 16) => "int16",
        (_, ..=8) => "uint8",
        _ => "uint16",
    }
}

/// Builds a column from frames of one shape, each the result of [`encoding::encode`].
pub fn to_array(shape: Shape, frames: &[Vec<u8>]) -> ArrayRef {
    let number = |value: u32| Arc::new(Int32Array::from_value(value as i32, frames.len())) as ArrayRef;
    let mut data = LargeBinaryBuilder::with_capacity(frames.len(), frames.iter().map(Vec::len).sum());
    data.extend(frames.iter().map(Some));
    let columns = vec![
        number(shape.width),
        number(shape.height),
        number(shape.channels.into()),
        number(shape.bit_depth.into()),
        Arc::new(StringArray::new_repeated(sample_type(shape), frames.len())),
        Arc::new(StringArray::from_iter_values(frames.iter().map(|frame| Encoding::of(frame).name()))),
        Arc::new(data.finish()),
    ];
    Arc::new(StructArray::new(FIELDS.clone(), columns, None))
}

/// A row's shape and compressed data. `array` must have one of this module's types.
pub fn encoded(array: &dyn Array, row: usize) -> Result<Option<Encoded<'_>>> {
    if array.is_null(row) {
        return Ok(None);
    }
    let columns = array.as_struct().columns();
    let number = |column: usize| columns[column].as_primitive::<Int32Type>().value(row);
    let text = |column: usize| columns[column].as_string::<i32>().value(row);
    let shape = Shape::new(number(0).try_into()?, number(1).try_into()?, number(2).try_into()?, number(3).try_into()?)?;
    let shape = Shape { signed: text(4).starts_with("int"), ..shape };
    let data = data(array, row);
    ensure!(
        (text(4), text(5)) == (sample_type(shape), Encoding::of(data).name()),
        "images of {} in the encoding {} need a newer framelake",
        text(4),
        text(5)
    );
    Ok(Some((shape, data)))
}

/// A row's shape and compressed data, for a caller that outlives its borrow of `array`. The bytes are not copied, and
/// keep the array alive. Returns `None` for a NULL row.
pub fn encoded_bytes(array: &ArrayRef, row: usize) -> Result<Option<(Shape, Bytes)>> {
    struct Cell(ArrayRef, usize);
    impl AsRef<[u8]> for Cell {
        fn as_ref(&self) -> &[u8] {
            data(&self.0, self.1)
        }
    }
    Ok(encoded(array, row)?.map(|(shape, _)| (shape, Bytes::from_owner(Cell(array.clone(), row)))))
}

/// A row's compressed bytes, from an array of either of this module's types.
fn data(array: &dyn Array, row: usize) -> &[u8] {
    let column = array.as_struct().column(6);
    column.as_binary_view_opt().map_or_else(|| column.as_binary::<i64>().value(row), |data| data.value(row))
}

/// Decodes a row's image.
pub fn get(array: &dyn Array, row: usize) -> Result<Option<Image>> {
    encoded(array, row)?.map(|(shape, data)| encoding::decode(shape, data)).transpose()
}
