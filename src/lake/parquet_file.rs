//! Whole Parquet files in memory. None of the lake's is larger than a segment.

use super::{FileRef, Store};
use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

/// The index says where every row is, so statistics would only take room.
pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_enabled(false)
}

pub fn write(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Result<Bytes> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

/// The rows of `bytes` that `file` stands for.
pub fn parse(bytes: Bytes, file: &FileRef) -> Result<RecordBatch> {
    let parse = || -> Result<RecordBatch> {
        let (first, rows) = (usize::try_from(file.first_row)?, usize::try_from(file.rows)?);
        let builder = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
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
    parse().with_context(|| format!("{} is damaged", file.path))
}

/// All rows, if there are any.
pub fn parse_all(bytes: Bytes) -> Result<Option<RecordBatch>> {
    Ok(ParquetRecordBatchReaderBuilder::try_new(bytes)?.with_batch_size(usize::MAX).build()?.next().transpose()?)
}

pub async fn read(store: &Store, file: &FileRef) -> Result<RecordBatch> {
    let (bytes, file) = (store.read(file).await?, file.clone());
    tokio::task::spawn_blocking(move || parse(bytes, &file)).await?
}
