//! Writes and reads sidecars. A sidecar is a Parquet file with one column's values for one segment (a chunk of
//! consecutive frames of one video), and the error of each frame that failed.

use super::cells::{mask, with_nulls_in_fields};
use super::store::{FileRef, Store};
use super::{checksum, parquet_file};
use anyhow::{Context, Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::take_record_batch;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::ColumnPath;
use std::sync::Arc;

/// The ending of a pack's name. A pack is many small sidecars joined end to end.
pub(super) const PACK_EXTENSION: &str = ".pack.parquet";
/// The text before the checksum in the file's footer. A command that resumes after a crash has nothing else to check
/// the file by.
const CHECKSUM_PREFIX: &str = "framelake-blake3:";

/// The offset at which a sidecar's checksum begins.
fn checksum_offset(file: &[u8]) -> Option<usize> {
    Some(
        file.windows(CHECKSUM_PREFIX.len()).rposition(|text| text == CHECKSUM_PREFIX.as_bytes())?
            + CHECKSUM_PREFIX.len(),
    )
}

/// The content of a sidecar, with one row for each frame.
pub struct SidecarValues {
    /// Each frame's value, which is NULL where the frame failed.
    pub values: ArrayRef,
    /// Each frame's error, which is NULL where the frame did not fail.
    pub errors: StringArray,
    /// Only a file of corrections can have this: a mask of the area that each covers, or NULL for the whole frame.
    pub checked: Option<ArrayRef>,
}

impl SidecarValues {
    pub fn without_errors(values: ArrayRef) -> Self {
        Self { errors: StringArray::new_null(values.len()), values, checked: None }
    }

    /// The number of frames that failed.
    pub fn failed(&self) -> usize {
        self.errors.len() - self.errors.null_count()
    }

    /// Encodes the sidecar as a Parquet file with an embedded checksum.
    pub fn to_bytes(&self) -> Result<Bytes> {
        let columns = [("value", self.values.clone(), true), ("error", Arc::new(self.errors.clone()), true)];
        let checked = self.checked.iter().filter(|areas| areas.null_count() < areas.len());
        let checked = checked.map(|areas| ("checked", areas.clone(), true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns.into_iter().chain(checked))?;
        // Counts are mostly small, so their bytes compress far better by position than in order.
        let counts = ColumnPath::new(["value"].into_iter().chain(mask::COUNTS_PATH).map(String::from).collect());
        let properties = parquet_file::properties().set_column_encoding(counts, Encoding::BYTE_STREAM_SPLIT);
        let placeholder = KeyValue::new("hash".into(), format!("{CHECKSUM_PREFIX}{}", checksum::PLACEHOLDER));
        let file = parquet_file::write(&batch, properties.set_key_value_metadata(Some(vec![placeholder])))?;
        let at = checksum_offset(&file).context("the sidecar has no place for its hash")?;
        Ok(checksum::embed(file.into(), at).into())
    }

    /// Reads a sidecar from its own file, or from the pack that holds it.
    pub async fn read(store: &Store, file: &FileRef) -> Result<Self> {
        let packed = file.path.ends_with(PACK_EXTENSION);
        let batch = if packed { read_packed(store, file).await? } else { parquet_file::read(store, file).await? };
        Self::from_batch(&batch)
    }

    /// Reads a sidecar that no commit lists yet, if it exists, so that interrupted work can be reused. Returns a
    /// reference to the file, and its content.
    pub async fn find(store: &Store, path: &str, rows: usize) -> Result<Option<(FileRef, Self)>> {
        let Some(bytes) = store.get(path).await? else { return Ok(None) };
        anyhow::ensure!(
            checksum_offset(&bytes).is_some_and(|at| checksum::is_valid(&bytes, at)),
            "{path} is damaged: it does not match its hash"
        );
        let file = FileRef::new(path.into(), &bytes, rows);
        let values = Self::from_batch(&parquet_file::parse(bytes, &file)?)?;
        Ok(Some((file, values)))
    }

    fn from_batch(batch: &RecordBatch) -> Result<Self> {
        let errors = batch.column_by_name("error").and_then(|errors| errors.as_string_opt());
        let (values, errors) = batch.column_by_name("value").zip(errors).context("the file is not a sidecar")?;
        let checked = batch.column_by_name("checked").map(with_nulls_in_fields).transpose()?;
        Ok(Self { values: with_nulls_in_fields(values)?, errors: errors.clone(), checked })
    }
}

/// Reads the rows of a pack that `file` stands for, copied so that they do not hold the whole pack in memory.
async fn read_packed(store: &Store, file: &FileRef) -> Result<RecordBatch> {
    let decode = async {
        let bytes = store.read(file).await?;
        tokio::task::spawn_blocking(|| parquet_file::parse_all(bytes)).await??.context("a pack has no rows")
    };
    let pack = store.packs.get_or_insert_async(&file.hash, decode).await?;
    let rows = file.first_row..file.first_row + file.rows;
    ensure!(rows.start >= 0 && rows.end <= pack.num_rows() as i64, "{} lacks the rows {rows:?}", file.path);
    Ok(take_record_batch(&pack, &Int64Array::from_iter_values(rows))?)
}
