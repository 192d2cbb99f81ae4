//! Small-file compaction: joins many small sidecars, which each hold one column's values for one segment, into packs. A
//! query over a whole column then takes few requests.

use super::entries::Sidecar;
use super::sidecar::Values;
use super::{FileRef, Store, Writer, parquet_file};
use anyhow::{Context, Result, ensure};
use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::compute::{concat, take_record_batch};
use futures::StreamExt;
use itertools::Itertools;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

/// The ending of a pack's name. A pack is many small sidecars joined end to end.
pub(super) const EXTENSION: &str = ".pack.parquet";
/// The largest sidecar that goes into a pack. A larger one is worth a request of its own.
const MAX_MEMBER_BYTES: i64 = 512 << 10;
/// The most memory that a decoded pack may take. A pack is decoded whole, even for one video.
const MAX_DECODED_BYTES: usize = 8 << 20;
/// The memory that the cache may take.
const CACHE_BYTES: u64 = 256 << 20;

/// The decoded packs that were read lately, by hash. Readers of one pack share one request.
pub(super) type PackCache = Cache<String, RecordBatch, MemoryWeighter>;

/// Weighs a cached pack by the memory that it takes.
#[derive(Debug, Clone)]
pub(super) struct MemoryWeighter;

impl Weighter<String, RecordBatch> for MemoryWeighter {
    fn weight(&self, _: &String, batch: &RecordBatch) -> u64 {
        batch.get_array_memory_size() as u64
    }
}

/// An empty cache.
pub(super) fn new_cache() -> PackCache {
    Cache::with_weighter(CACHE_BYTES as usize / MAX_DECODED_BYTES, CACHE_BYTES, MemoryWeighter)
}

/// Reads the rows of a pack that `file` stands for, copied so that they do not hold the whole pack in memory.
pub(super) async fn read(store: &Store, file: &FileRef) -> Result<RecordBatch> {
    let decode = async {
        let bytes = store.read(file).await?;
        tokio::task::spawn_blocking(|| parquet_file::parse_all(bytes)).await??.context("a pack has no rows")
    };
    let pack = store.packs.get_or_insert_async(&file.hash, decode).await?;
    let rows = file.first_row..file.first_row + file.rows;
    ensure!(rows.start >= 0 && rows.end <= pack.num_rows() as i64, "{} lacks the rows {rows:?}", file.path);
    Ok(take_record_batch(&pack, &Int64Array::from_iter_values(rows))?)
}

/// Copies the small ones among `sidecars` into packs, in order, and points them there.
pub async fn gather(writer: &Writer, sidecars: &mut [Sidecar]) -> Result<()> {
    let is_small = |sidecar: &&mut Sidecar| sidecar.failed == 0 && sidecar.file.size <= MAX_MEMBER_BYTES;
    let small = sidecars.iter_mut().filter(is_small).map(|sidecar| &mut sidecar.file).collect_vec();
    let reads = small.into_iter().map(async |file| (Values::read(writer.store(), file).await, file));
    let mut reads = futures::stream::iter(reads).buffered(writer.store().small_reads_at_once());
    let mut members = Vec::new();
    let mut bytes = 0;
    while let Some((values, file)) = reads.next().await {
        let values = values?;
        let size = values.values.to_data().get_slice_memory_size()?;
        if bytes + size > MAX_DECODED_BYTES {
            write(writer, std::mem::take(&mut members)).await?;
            bytes = 0;
        }
        bytes += size;
        members.push((values, file));
    }
    write(writer, members).await
}

/// Stores `members` as one pack, and points their file references into it. A single member stays where it is.
async fn write(writer: &Writer, members: Vec<(Values, &mut FileRef)>) -> Result<()> {
    if members.len() < 2 {
        return Ok(());
    }
    let values = concat(&members.iter().map(|(member, _)| member.values.as_ref()).collect_vec())?;
    let pack = writer.put("sidecars", EXTENSION, Values::without_errors(values).to_bytes()?, 0).await?;
    let mut first_row = 0;
    for (_, file) in members {
        *file = FileRef { first_row, rows: file.rows, ..pack.clone() };
        first_row += file.rows;
    }
    Ok(())
}
