//! Plain structs as Arrow rows, with a column for each field.

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Fields};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};

pub fn fields<T: DeserializeOwned>() -> Fields {
    let options = TracingOptions::default()
        .strings_as_large_utf8(false)
        .sequence_as_large_list(false)
        .enums_without_data_as_strings(true);
    Vec::<FieldRef>::from_type::<T>(options).expect("rows are plain structs").into()
}

pub fn to_batch<T: Serialize + DeserializeOwned>(rows: &[T]) -> Result<RecordBatch> {
    Ok(serde_arrow::to_record_batch(&fields::<T>(), &rows)?)
}

pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    Ok(serde_arrow::from_record_batch(batch)?)
}
