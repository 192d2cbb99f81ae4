//! Converts circles to and from Arrow. A frame's cell is a list with each circle's id, centre and diameter, in pixels.

use crate::rows;
use anyhow::Result;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use framelake_analysis::mask::circles::Circle;

pub fn data_type() -> DataType {
    rows::list_type::<Circle>()
}

/// Builds a column with one list of circles for each frame.
pub fn to_array(cells: &[Option<Vec<Circle>>]) -> Result<ArrayRef> {
    rows::to_lists(cells)
}

/// A row's circles. `array` must have this module's type.
pub fn get(array: &dyn Array, row: usize) -> Result<Option<Vec<Circle>>> {
    array.is_valid(row).then(|| rows::from_batch(&array.as_list::<i32>().value(row).as_struct().into())).transpose()
}
