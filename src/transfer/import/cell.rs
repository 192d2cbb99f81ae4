//! What can be imported for a frame, and how a column holds it.

use anyhow::Result;
use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::circles::Circle;
use framelake_lake::cells::{boxes, circles, mask};

/// One frame's value in an imported column: a mask, boxes or circles.
pub trait Cell: Clone + PartialEq + Send {
    const DATA_TYPE: fn() -> DataType;
    /// Reads the cell in one row of an array, or None for NULL.
    const GET: fn(&dyn Array, usize) -> Result<Option<Self>>;

    fn to_array(cells: &[Option<Self>]) -> Result<ArrayRef>;

    /// Whether the cell tells objects apart: a mask with instance numbers, or any boxes.
    fn has_instances(&self) -> bool {
        false
    }

    /// Whether a mask has classes. An empty mask, and any other type, gives None.
    fn is_classified(&self) -> Option<bool> {
        None
    }
}

impl Cell for Mask {
    const DATA_TYPE: fn() -> DataType = mask::data_type;
    const GET: fn(&dyn Array, usize) -> Result<Option<Self>> = mask::get;

    fn to_array(cells: &[Option<Self>]) -> Result<ArrayRef> {
        Ok(mask::to_array(cells))
    }

    fn has_instances(&self) -> bool {
        Mask::has_instances(self)
    }

    fn is_classified(&self) -> Option<bool> {
        Mask::is_classified(self)
    }
}

impl Cell for Vec<Detection> {
    const DATA_TYPE: fn() -> DataType = boxes::data_type;
    const GET: fn(&dyn Array, usize) -> Result<Option<Self>> = boxes::get;

    fn to_array(cells: &[Option<Self>]) -> Result<ArrayRef> {
        Ok(boxes::to_array(cells))
    }

    fn has_instances(&self) -> bool {
        !self.is_empty()
    }
}

impl Cell for Vec<Circle> {
    const DATA_TYPE: fn() -> DataType = circles::data_type;
    const GET: fn(&dyn Array, usize) -> Result<Option<Self>> = circles::get;

    fn to_array(cells: &[Option<Self>]) -> Result<ArrayRef> {
        circles::to_array(cells)
    }
}
