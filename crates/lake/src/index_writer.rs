//! Changes a table of the lake's index for a commit: appends a part, compacts small parts, or rewrites parts without
//! some rows. A table is a list of immutable Parquet parts, in which a later row replaces an earlier one with the same
//! key.

use super::entries::Entry;
use super::store::FileRef;
use super::writer::Writer;
use super::{index, parquet_file, rows};
use anyhow::Result;

/// This many parts of like size become one, so a row is rewritten only a few times ever.
const FAN_IN: usize = 8;

/// Parts this large are never merged, which bounds the work of any one commit.
const MAX_MERGE_ROWS: i64 = 4096;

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
        let merged = index::read::<T>(writer.store(), &parts.split_off(parts.len() - small)).await?;
        parts.push(write(writer, &merged.into_values().collect::<Vec<_>>()).await?);
    }
}

/// Takes out the rows that `unwanted` picks, by writing their parts anew. `unwanted` must pick by key alone, or an
/// older row would show again.
pub async fn remove<T: Entry>(writer: &Writer, parts: &mut Vec<FileRef>, unwanted: impl Fn(&T) -> bool) -> Result<()> {
    for part in std::mem::take(parts) {
        let mut entries = index::read_part::<T>(writer.store(), &part).await?;
        entries.retain(|entry| !unwanted(entry));
        if entries.len() as i64 == part.rows {
            parts.push(part);
        } else if !entries.is_empty() {
            parts.push(write(writer, &entries).await?);
        }
    }
    Ok(())
}

/// Stores `entries` as one part in the writer's folder.
async fn write<T: Entry>(writer: &Writer, entries: &[T]) -> Result<FileRef> {
    let bytes = parquet_file::write(&rows::to_batch(entries)?, parquet_file::properties())?;
    writer.put("index", ".parquet", bytes, entries.len()).await
}
