//! An analysis's results in the lake's cache: a Parquet file for each table, all under one key.

use anyhow::Result;
use bytes::Bytes;
use framelake_lake::{Store, cache, parquet_file, rows};
use parquet::basic::{Compression, ZstdLevel};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A table with fewer rows is stored uncompressed, since setting up zstd for each column would take most of the time.
const MIN_COMPRESSED_ROWS: usize = 256;

/// One table, encoded for the cache.
pub struct CacheFile {
    table: &'static str,
    bytes: Bytes,
}

impl CacheFile {
    pub fn encode<T: Serialize + DeserializeOwned>(table: &'static str, rows: &[T]) -> Result<Self> {
        let is_small = rows.len() < MIN_COMPRESSED_ROWS;
        let codec = if is_small { Compression::UNCOMPRESSED } else { Compression::ZSTD(ZstdLevel::default()) };
        let bytes = parquet_file::write(&rows::to_batch(rows)?, parquet_file::properties().set_compression(codec))?;
        Ok(Self { table, bytes })
    }
}

/// The rows of a table, or None if the cache does not have it.
pub async fn read<T>(store: &Store, key: &str, table: &str) -> Result<Option<Vec<T>>>
where
    T: DeserializeOwned + Send + 'static,
{
    let Some(file) = cache::get(store, key, table).await else { return Ok(None) };
    let parse = || parquet_file::parse_all(file)?.as_ref().map_or(Ok(vec![]), rows::from_batch);
    tokio::task::spawn_blocking(parse).await?.map(Some)
}

pub async fn write(store: &Store, key: &str, files: &[CacheFile]) {
    futures::future::join_all(files.iter().map(|file| cache::put(store, key, file.table, &file.bytes))).await;
}
