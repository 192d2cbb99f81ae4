//! Reads a table of the lake's index: a list of immutable Parquet parts, in which a later row replaces an earlier one
//! with the same key.

use super::{FileRef, Store, Writer, parquet_file, rows};
use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

/// A row of one of the index's tables.
pub trait Entry: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Key: Ord + Send + Sync;

    /// The key by which a later row replaces this one.
    fn key(&self) -> Self::Key;

    /// Fills in what the framelake that stored the row did not record.
    fn migrate(&mut self) {}
}

/// This many parts of like size become one, so a row is rewritten only a few times ever.
const FAN_IN: usize = 8;
/// Parts this large are never merged, which bounds the work of any one commit.
const MAX_MERGE_ROWS: i64 = 4096;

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

/// Adds a part with `entries` to `parts`, and merges the small ones at the end.
pub async fn append<T: Entry>(writer: &Writer, parts: &mut Vec<FileRef>, entries: &[T]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    parts.push(write(writer, entries).await?);
    loop {
        let tier = |part: &FileRef| part.rows.max(1).ilog(FAN_IN as i64);
        let newest = tier(&parts[parts.len() - 1]);
        let small = parts.iter().rev().take_while(|part| part.rows < MAX_MERGE_ROWS && tier(part) <= newest).count();
        if small < FAN_IN {
            return Ok(());
        }
        let merged = read::<T>(writer.store(), &parts.split_off(parts.len() - small)).await?;
        parts.push(write(writer, &merged.into_values().collect::<Vec<_>>()).await?);
    }
}

/// Takes out the rows that `unwanted` picks, by writing their parts anew. `unwanted` must pick by key alone, or an
/// older row would show again.
pub async fn remove<T: Entry>(writer: &Writer, parts: &mut Vec<FileRef>, unwanted: impl Fn(&T) -> bool) -> Result<()> {
    for part in std::mem::take(parts) {
        let mut entries = read_part::<T>(writer.store(), &part).await?;
        entries.retain(|entry| !unwanted(entry));
        if entries.len() as i64 == part.rows {
            parts.push(part);
        } else if !entries.is_empty() {
            parts.push(write(writer, &entries).await?);
        }
    }
    Ok(())
}

/// Stores `entries` as one part in the run's folder.
async fn write<T: Entry>(writer: &Writer, entries: &[T]) -> Result<FileRef> {
    let bytes = parquet_file::write(&rows::to_batch(entries)?, parquet_file::properties())?;
    writer.put("index", ".parquet", bytes, entries.len()).await
}
