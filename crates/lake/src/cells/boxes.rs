//! Converts detections to and from Arrow. A frame's cell is a list with each object's class, score and box, and its
//! mask if it has one.

use super::mask;
use anyhow::{Context, Result, ensure};
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Int64Type};
use framelake_analysis::boxes::{Detection, Rect};
use std::sync::{Arc, LazyLock};

/// The fields of one detection. [`to_array`] and [`get`] rely on their order.
static BOX: LazyLock<Fields> = LazyLock::new(|| {
    let numbers = ["score", "box_x", "box_y", "box_width", "box_height", "area"].map(|name| (name, DataType::Float64));
    let rest = [("crowd", DataType::Boolean), ("image_id", DataType::Int64), ("mask", mask::data_type())];
    let all = [("class", DataType::Utf8)].into_iter().chain(numbers).chain(rest);
    all.map(|(name, data_type)| Field::new(name, data_type, true)).collect()
});

/// The field of a list's items.
fn item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(BOX.clone()), true))
}

/// The Arrow type of a column with a list of detections for each frame.
pub fn data_type() -> DataType {
    DataType::List(item())
}

/// Builds a column with one list of detections for each frame.
pub fn to_array(cells: &[Option<Vec<Detection>>]) -> ArrayRef {
    let all = || cells.iter().flatten().flatten();
    let numbers = |of: fn(&Detection) -> f64| Arc::new(Float64Array::from_iter_values(all().map(of))) as ArrayRef;
    let columns = vec![
        Arc::new(StringArray::from_iter_values(all().map(|found| &found.class).collect::<Vec<_>>())) as ArrayRef,
        Arc::new(all().map(|found| found.score).collect::<Float64Array>()),
        numbers(|found| found.rect.x),
        numbers(|found| found.rect.y),
        numbers(|found| found.rect.width),
        numbers(|found| found.rect.height),
        numbers(|found| found.area),
        Arc::new(BooleanArray::from(all().map(|found| found.crowd).collect::<Vec<_>>())),
        Arc::new(all().map(|found| found.image_id).collect::<Int64Array>()),
        mask::to_array(&all().map(|found| found.mask.clone()).collect::<Vec<_>>()),
    ];
    let offsets = OffsetBuffer::from_lengths(cells.iter().map(|cell| cell.as_ref().map_or(0, Vec::len)));
    let items = StructArray::new(BOX.clone(), columns, None);
    let valid = cells.iter().map(Option::is_some).collect();
    Arc::new(ListArray::new(item(), offsets, Arc::new(items), Some(valid)))
}

/// A row's boxes. `array` must have this module's type.
pub fn get(array: &dyn Array, row: usize) -> Result<Option<Vec<Detection>>> {
    if array.is_null(row) {
        return Ok(None);
    }
    let list = array.as_list::<i32>();
    let items = list.values().as_struct();
    let offsets = list.value_offsets();
    let detection = |i: usize| {
        let known = |column: usize| Some(items.column(column)).filter(|column| column.is_valid(i) && items.is_valid(i));
        let number = |column: usize| known(column).map(|column| column.as_primitive::<Float64Type>().value(i));
        let [x, y, width, height, area] = [2, 3, 4, 5, 6].map(|column| number(column).unwrap_or(f64::NAN));
        ensure!(
            (x + y + width + height + area + number(1).unwrap_or(0.0)).is_finite(),
            "a box lacks one of its numbers"
        );
        Ok(Detection {
            class: known(0).context("a box has no class")?.as_string::<i32>().value(i).into(),
            score: number(1),
            rect: Rect { x, y, width, height },
            area,
            crowd: known(7).is_some_and(|column| column.as_boolean().value(i)),
            image_id: known(8).map(|column| column.as_primitive::<Int64Type>().value(i)),
            mask: mask::get(items.column(9), i)?,
        })
    };
    (offsets[row] as usize..offsets[row + 1] as usize).map(detection).collect::<Result<_>>().map(Some)
}
