//! Reads a table of the lake's index, which lists its videos, files and models. A table is a list of immutable Parquet
//! parts, in which a later row replaces an earlier one with the same key.

use super::entries::Entry;
use super::store::{FileRef, Store};
use super::{parquet_file, rows};
use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use std::collections::BTreeMap;

/// Reads a table's parts, oldest first, into its current rows by key.
pub async fn read<T: Entry>(store: &Store, parts: &[FileRef]) -> Result<BTreeMap<T::Key, T>> {
    let reads: Vec<_> = parts.iter().map(|part| read_part::<T>(store, part)).collect();
    let mut reads = futures::stream::iter(reads).buffered(16);
    let mut table = BTreeMap::new();
    while let Some(entries) = reads.try_next().await? {
        table.extend(entries.into_iter().map(|entry| (entry.key(), entry)));
    }
    Ok(table)
}

/// Reads the rows of one part, migrated to today's fields.
pub async fn read_part<T: Entry>(store: &Store, part: &FileRef) -> Result<Vec<T>> {
    let batch = parquet_file::read(store, part).await?;
    let mut entries: Vec<T> = rows::from_batch(&batch)?;
    entries.iter_mut().for_each(T::migrate);
    Ok(entries)
}
