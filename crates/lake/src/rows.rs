//! Converts between plain structs and Arrow rows, with a column for each field, through `serde_arrow`.

use anyhow::Result;
use arrow::array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use std::sync::Arc;

/// The Arrow fields of `T` as they are stored, with an enum as a dictionary of its variants' names.
pub fn fields<T: DeserializeOwned>() -> Fields {
    let options = TracingOptions::default()
        .strings_as_large_utf8(false)
        .map_as_struct(false)
        .sequence_as_large_list(false)
        .enums_without_data_as_strings(true);
    Vec::<FieldRef>::from_type::<T>(options).expect("rows are plain structs").into()
}

/// Converts rows to a batch with the stored [`fields`].
pub fn to_batch<T: Serialize + DeserializeOwned>(rows: &[T]) -> Result<RecordBatch> {
    Ok(serde_arrow::to_record_batch(&fields::<T>(), &rows)?)
}

/// Builds a column of structs. A `None` becomes a NULL struct with the fields of `T::default()`, so those should be
/// `None` too.
pub fn to_structs<T: Serialize + DeserializeOwned + Default>(cells: Vec<Option<T>>) -> Result<ArrayRef> {
    let valid = cells.iter().map(Option::is_some).collect();
    let batch = to_batch(&cells.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>())?;
    Ok(Arc::new(StructArray::try_new(fields::<T>(), batch.columns().to_vec(), Some(valid))?))
}

/// The field of the items in a list of `T`.
fn item<T: DeserializeOwned>() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(fields::<T>()), true))
}

/// The type of the column that [`to_lists`] builds.
pub fn list_type<T: DeserializeOwned>() -> DataType {
    DataType::List(item::<T>())
}

/// Builds a column of lists of structs.
pub fn to_lists<T: Serialize + DeserializeOwned>(cells: &[Option<Vec<T>>]) -> Result<ArrayRef> {
    let offsets = OffsetBuffer::from_lengths(cells.iter().map(|cell| cell.as_ref().map_or(0, Vec::len)));
    let items = serde_arrow::to_record_batch(&fields::<T>(), &cells.iter().flatten().flatten().collect::<Vec<_>>())?;
    let valid = cells.iter().map(Option::is_some).collect();
    Ok(Arc::new(ListArray::try_new(item::<T>(), offsets, Arc::new(StructArray::from(items)), Some(valid))?))
}

/// The Arrow fields of `T` as SQL sees them, with an enum as plain text.
pub fn table_fields<T: DeserializeOwned>() -> Fields {
    let plain = |field: &FieldRef| match field.data_type() {
        DataType::Dictionary(..) => Field::new(field.name(), DataType::Utf8, field.is_nullable()).into(),
        _ => field.clone(),
    };
    fields::<T>().iter().map(plain).collect()
}

/// Converts rows to a batch with the [`table_fields`] for SQL.
pub fn to_table<T: Serialize + DeserializeOwned>(rows: &[T]) -> Result<RecordBatch> {
    Ok(serde_arrow::to_record_batch(&table_fields::<T>(), &rows)?)
}

pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    Ok(serde_arrow::from_record_batch(batch)?)
}
