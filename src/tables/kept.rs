//! A video's results in the cache: a file for each kind of row, all under one key.

use super::{background::Background, subject::Subject, watch::Watch};
use anyhow::Result;
use bytes::Bytes;
use framelake_analysis::boxes::CONFIDENT;
use framelake_lake::Snapshot;
use framelake_lake::cells::{boxes, mask};
use framelake_lake::{Store, cache, parquet_file, rows};
use itertools::Itertools;
use parquet::basic::{Compression, ZstdLevel};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashSet;

/// One kind of row among all the results `R` of a video.
pub trait Rows<R>: Serialize + DeserializeOwned {
    const NAME: &str;

    fn of(results: R) -> Vec<Self>;
}

pub type File = (&'static str, Bytes);

pub fn to_file<R, T: Rows<R>>(rows: &[T]) -> Result<File> {
    // Each column sets up zstd anew, which for a few rows takes far longer than all else.
    let codec = if rows.len() < 256 { Compression::UNCOMPRESSED } else { Compression::ZSTD(ZstdLevel::default()) };
    Ok((T::NAME, parquet_file::write(&rows::to_batch(rows)?, parquet_file::properties().set_compression(codec))?))
}

/// From the cache, or else from `compute`, all of whose files are then kept.
pub async fn rows<R, T: Rows<R>>(
    store: &Store,
    key: &str,
    compute: impl Future<Output = Result<(R, Vec<File>)>>,
) -> Result<Vec<T>> {
    if let Some(file) = cache::get(store, key, T::NAME).await {
        return parquet_file::parse_all(file)?.as_ref().map_or(Ok(vec![]), rows::from_batch);
    }
    let (results, files) = compute.await?;
    futures::future::join_all(files.iter().map(|(name, file)| cache::put(store, key, name, file))).await;
    Ok(T::of(results))
}

/// The keys of what the cache may hold for this version.
pub async fn cache_keys(snapshot: &Snapshot) -> Result<HashSet<String>> {
    let segments = snapshot.segments().await?.values().collect_vec();
    let mut keys: HashSet<_> =
        segments.chunk_by(|a, b| a.video == b.video).map(|own| Background::of(own).key).collect();
    for (name, column) in &snapshot.manifest.columns {
        if column.data_type()? == mask::data_type() {
            for subject in Subject::list(snapshot, name, |_| true).await? {
                keys.insert(subject.key()?);
            }
        } else if column.data_type()? == boxes::data_type() {
            for watch in Watch::list(snapshot, name, CONFIDENT, |_| true).await? {
                keys.insert(watch.key()?);
            }
        }
    }
    Ok(keys)
}
