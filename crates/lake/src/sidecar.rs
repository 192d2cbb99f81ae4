//! A sidecar: one column's values for one segment, and why each frame that failed did so.

use super::cells::mask;
use super::cells::with_nulls_in_fields;
use super::checksum;
use super::{FileRef, Store, pack, parquet_file};
use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::ColumnPath;
use std::sync::Arc;

/// In the file's footer, before its hash. A run that resumes has nothing else to check it by.
const SEAL: &str = "framelake-blake3:";

fn place_of_seal(file: &[u8]) -> Option<usize> {
    Some(file.windows(SEAL.len()).rposition(|text| text == SEAL.as_bytes())? + SEAL.len())
}

pub struct Values {
    /// NULL where the frame failed.
    pub values: ArrayRef,
    /// NULL where it did not.
    pub errors: StringArray,
}

impl Values {
    pub fn without_errors(values: ArrayRef) -> Self {
        Self { errors: StringArray::new_null(values.len()), values }
    }

    pub fn failed(&self) -> usize {
        self.errors.len() - self.errors.null_count()
    }

    pub fn to_bytes(&self) -> Result<Bytes> {
        let batch = RecordBatch::try_from_iter_with_nullable([
            ("value", self.values.clone(), true),
            ("error", Arc::new(self.errors.clone()), true),
        ])?;
        // Counts are mostly small, so their bytes compress far better by position than in order.
        let counts = ColumnPath::new(["value"].into_iter().chain(mask::COUNTS_PATH).map(String::from).collect());
        let properties = parquet_file::properties().set_column_encoding(counts, Encoding::BYTE_STREAM_SPLIT);
        let blank = KeyValue::new("hash".into(), format!("{SEAL}{}", checksum::BLANK));
        let file = parquet_file::write(&batch, properties.set_key_value_metadata(Some(vec![blank])))?;
        let at = place_of_seal(&file).context("the sidecar has no place for its hash")?;
        Ok(checksum::close(file.into(), at).into())
    }

    pub async fn read(store: &Store, file: &FileRef) -> Result<Self> {
        let packed = file.path.ends_with(pack::EXTENSION);
        Self::from_batch(&if packed { pack::read(store, file).await? } else { parquet_file::read(store, file).await? })
    }

    /// Reads a sidecar that no commit lists yet, if it exists.
    pub async fn find(store: &Store, path: &str, rows: usize) -> Result<Option<(FileRef, Self)>> {
        let Some(bytes) = store.get(path).await? else { return Ok(None) };
        anyhow::ensure!(
            place_of_seal(&bytes).is_some_and(|at| checksum::is_whole(&bytes, at)),
            "{path} is damaged: it does not match its hash"
        );
        let file = FileRef::new(path.into(), &bytes, rows);
        let values = Self::from_batch(&parquet_file::parse(bytes, &file)?)?;
        Ok(Some((file, values)))
    }

    fn from_batch(batch: &RecordBatch) -> Result<Self> {
        let errors = batch.column_by_name("error").and_then(|errors| errors.as_string_opt());
        let (values, errors) = batch.column_by_name("value").zip(errors).context("the file is not a sidecar")?;
        Ok(Self { values: with_nulls_in_fields(values)?, errors: errors.clone() })
    }
}
