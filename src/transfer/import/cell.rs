//! What can be imported for a frame, and how a column holds it.

use anyhow::Result;
use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::circles::Circle;
use framelake_lake::cells::{boxes, circles, mask};

pub trait Cell: Clone + PartialEq + Send {
    const DATA_TYPE: fn() -> DataType;
    const GET: fn(&dyn Array, usize) -> Result<Option<Self>>;

    fn to_array(cells: &[Option<Self>]) -> Result<ArrayRef>;

    fn has_instances(&self) -> bool {
        false
    }

    /// Of a mask with pixels.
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
