//! Encodes and decodes whole Parquet files in memory. None of the lake's files is larger than a segment, which is a
//! chunk of one video's frames of bounded size.

use super::store::{FileRef, Store};
use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use bytes::Bytes;
use framelake_analysis::profile::{Stage, timed};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

/// The largest file that is parsed on the async task itself, which takes less time than a thread takes to start.
const MAX_INLINE_BYTES: i64 = 32 << 10;

/// The writer settings of the lake's files. The index says where every row is, so statistics would only take room.
pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_enabled(false)
}

/// Encodes a batch as a Parquet file.
pub fn write(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Result<Bytes> {
    // A segment's file is a little larger than its frames, and would be copied each time that it grew.
    let file = Vec::with_capacity(batch.get_array_memory_size() * 17 / 16);
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build()))?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

/// Decodes the rows of `bytes` that `file` stands for.
pub fn parse(bytes: Bytes, file: &FileRef) -> Result<RecordBatch> {
    parse_with(bytes, file, ArrowReaderOptions::new())
}

/// Decodes the rows of `bytes` that `file` stands for, with these options for the Parquet reader.
pub fn parse_with(bytes: Bytes, file: &FileRef, options: ArrowReaderOptions) -> Result<RecordBatch> {
    let parse = || -> Result<RecordBatch> {
        let first = usize::try_from(file.first_row)?;
        let rows = usize::try_from(file.rows)?;
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options)?;
        let batch = builder
            .with_offset(first)
            .with_limit(rows)
            .with_batch_size(rows)
            .build()?
            .next()
            .context("it has no rows")??;
        ensure!(batch.num_rows() == rows, "it has {} of {rows} rows", batch.num_rows());
        Ok(batch)
    };
    timed(Stage::Checking, parse).with_context(|| format!("{} is damaged", file.path))
}

/// Decodes all rows of a file, or returns `None` if it has none.
pub fn parse_all(bytes: Bytes) -> Result<Option<RecordBatch>> {
    Ok(ParquetRecordBatchReaderBuilder::try_new(bytes)?.with_batch_size(usize::MAX).build()?.next().transpose()?)
}

/// Fetches a file, checks its hash, and decodes the rows that `file` stands for.
pub async fn read(store: &Store, file: &FileRef) -> Result<RecordBatch> {
    let fetched = store.fetch(file).await?;
    let parse = move || parse(fetched.checked()?, &fetched.file);
    if file.size <= MAX_INLINE_BYTES { parse() } else { tokio::task::spawn_blocking(parse).await? }
}
