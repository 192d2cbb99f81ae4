//! Plain structs as Arrow rows, with a column for each field.

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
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

/// The same fields for SQL, in which a choice among names is plain text.
pub fn table_fields<T: DeserializeOwned>() -> Fields {
    let plain = |field: &FieldRef| match field.data_type() {
        DataType::Dictionary(..) => Field::new(field.name(), DataType::Utf8, field.is_nullable()).into(),
        _ => field.clone(),
    };
    fields::<T>().iter().map(plain).collect()
}

pub fn to_table<T: Serialize + DeserializeOwned>(rows: &[T]) -> Result<RecordBatch> {
    Ok(serde_arrow::to_record_batch(&table_fields::<T>(), &rows)?)
}

pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    Ok(serde_arrow::from_record_batch(batch)?)
}
