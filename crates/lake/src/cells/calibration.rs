//! Converts a video's temperature calibration to and from an Arrow struct, whose fields are named as the coefficients
//! are in the video's metadata.
//!
//! The struct has the fields of both the linear and the Planck calibration, and those of the unused kind are NULL.

use crate::metadata::{LINEAR, PLANCK};
use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields, Float64Type};
use framelake_analysis::image::thermal::Calibration;
use std::sync::Arc;

fn fields() -> Fields {
    LINEAR.into_iter().chain(PLANCK).map(|name| Field::new(name, DataType::Float64, true)).collect()
}

pub fn data_type() -> DataType {
    DataType::Struct(fields())
}

/// Builds a column with the same calibration in each of its `rows`.
pub fn repeated(calibration: Option<Calibration>, rows: usize) -> ArrayRef {
    let (first, numbers) = match &calibration {
        Some(Calibration::Linear(numbers)) => (0, &numbers[..]),
        Some(Calibration::Planck(numbers)) => (LINEAR.len(), &numbers[..]),
        None => (0, &[][..]),
    };
    let column = |i: usize| {
        let number = i.checked_sub(first).and_then(|i| numbers.get(i).copied());
        Arc::new(Float64Array::from(vec![number; rows])) as ArrayRef
    };
    let nulls = calibration.is_none().then(|| NullBuffer::new_null(rows));
    Arc::new(StructArray::new(fields(), (0..fields().len()).map(column).collect(), nulls))
}

/// A row's calibration. `array` must have this module's type.
pub fn get(array: &dyn Array, row: usize) -> Option<Calibration> {
    let columns = array.is_valid(row).then(|| array.as_struct().columns())?;
    let numbers = |columns: &[ArrayRef]| -> Option<Vec<f64>> {
        columns
            .iter()
            .map(|column| column.is_valid(row).then(|| column.as_primitive::<Float64Type>().value(row)))
            .collect()
    };
    let (linear, planck) = columns.split_at(LINEAR.len());
    let linear = numbers(linear).and_then(|numbers| numbers.try_into().ok()).map(Calibration::Linear);
    linear.or_else(|| numbers(planck)?.try_into().ok().map(Calibration::Planck))
}
