//! Converts masks to and from Arrow. A mask cell has its size, and for each class or instance the alternating lengths
//! of background and foreground, row by row.

use anyhow::Result;
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int32Type};
use framelake_analysis::mask::{Mask, Part, Runs, pixel_count};
use std::sync::{Arc, LazyLock};

/// The path to the run lengths, `counts`, within a Parquet column of masks.
pub const COUNTS_PATH: [&str; 6] = ["parts", "list", "item", "counts", "list", "item"];

static PART: LazyLock<Fields> =
    LazyLock::new(|| two_numbers_and_list(["class", "instance", "counts"], DataType::Int32));
static MASK: LazyLock<Fields> =
    LazyLock::new(|| two_numbers_and_list(["width", "height", "parts"], DataType::Struct(PART.clone())));

/// The field of a list's items.
fn item(data_type: DataType) -> FieldRef {
    Arc::new(Field::new("item", data_type, true))
}

/// The fields of a struct with two integers and a list of `items`, which is the shape of both a mask and its parts.
fn two_numbers_and_list(names: [&str; 3], items: DataType) -> Fields {
    let types = [DataType::Int32, DataType::Int32, DataType::List(item(items))];
    names.into_iter().zip(types).map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// The Arrow type of a column of masks.
pub fn data_type() -> DataType {
    DataType::Struct(MASK.clone())
}

/// Builds a column with one mask for each frame.
pub fn to_array(masks: &[Option<Mask>]) -> ArrayRef {
    let numbers = |values: &mut dyn Iterator<Item = Option<i32>>| Arc::new(values.collect::<Int32Array>()) as ArrayRef;
    let list = |lengths: Vec<usize>, items: ArrayRef| {
        Arc::new(ListArray::new(item(items.data_type().clone()), OffsetBuffer::from_lengths(lengths), items, None))
            as ArrayRef
    };
    let parts = || masks.iter().flatten().flat_map(|mask| mask.parts.iter().map(move |part| (mask, part)));

    let mut counts = Vec::new();
    let mut lengths = Vec::new();
    for (mask, part) in parts() {
        let before = counts.len();
        counts.extend(part.runs.counts(mask.pixels()).map(|count| count as i32));
        lengths.push(counts.len() - before);
    }
    let part_columns = vec![
        numbers(&mut parts().map(|(_, part)| part.class)),
        numbers(&mut parts().map(|(_, part)| part.instance)),
        list(lengths, Arc::new(Int32Array::from(counts))),
    ];
    let part_counts = masks.iter().map(|mask| mask.as_ref().map_or(0, |mask| mask.parts.len())).collect();
    let columns = vec![
        numbers(&mut masks.iter().map(|mask| Some(mask.as_ref()?.width as i32))),
        numbers(&mut masks.iter().map(|mask| Some(mask.as_ref()?.height as i32))),
        list(part_counts, Arc::new(StructArray::new(PART.clone(), part_columns, None))),
    ];
    Arc::new(StructArray::new(MASK.clone(), columns, Some(masks.iter().map(Option::is_some).collect::<NullBuffer>())))
}

/// A row's mask. `array` must have this module's type.
pub fn get(array: &dyn Array, row: usize) -> Result<Option<Mask>> {
    if array.is_null(row) {
        return Ok(None);
    }
    let number = |cells: &StructArray, column: usize, row: usize| {
        let numbers = cells.column(column).as_primitive::<Int32Type>();
        numbers.is_valid(row).then(|| numbers.value(row))
    };
    let list = |cells: &StructArray, row: usize| cells.column(2).as_list::<i32>().value(row);
    let masks = array.as_struct();
    let [width, height] = [0, 1].map(|column| number(masks, column, row).unwrap_or(0) as u32);
    let pixels = pixel_count(width, height)?;
    let parts = list(masks, row);
    let parts = parts.as_struct();
    let part = |i: usize| {
        let runs = Runs::from_counts(
            list(parts, i).as_primitive::<Int32Type>().values().iter().map(|&count| count.into()),
            pixels,
        )?;
        Ok(Part { class: number(parts, 0, i), instance: number(parts, 1, i), runs })
    };
    Ok(Some(Mask { width, height, parts: (0..parts.len()).map(part).collect::<Result<_>>()? }))
}
