//! A store's in-memory cache of decoded packs, which are Parquet files that each join many small files of one column's
//! values.

use arrow::array::RecordBatch;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

/// The most memory that a decoded pack may take. A pack is decoded whole, even for one video.
pub const MAX_DECODED_BYTES: usize = 8 << 20;

/// The memory that the cache may take.
const CACHE_BYTES: u64 = 256 << 20;

/// The decoded packs that were read lately, by hash. Readers of one pack share one request.
pub type PackCache = Cache<String, RecordBatch, MemoryWeighter>;

/// Weighs a cached pack by the memory that it takes.
#[derive(Debug, Clone)]
pub struct MemoryWeighter;

impl Weighter<String, RecordBatch> for MemoryWeighter {
    fn weight(&self, _: &String, batch: &RecordBatch) -> u64 {
        batch.get_array_memory_size() as u64
    }
}

/// An empty cache.
pub fn new() -> PackCache {
    Cache::with_weighter(CACHE_BYTES as usize / MAX_DECODED_BYTES, CACHE_BYTES, MemoryWeighter)
}
