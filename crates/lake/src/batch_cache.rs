//! A store's in-memory caches of decoded files. Readers of one key share one request.

use arrow::array::RecordBatch;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

/// The most memory that a decoded pack may take. A pack is a Parquet file that joins many small files of one column's
/// values, and is decoded whole, even for one video.
pub const MAX_DECODED_BYTES: usize = 8 << 20;

/// The memory that the cache of packs may take.
pub const PACK_BYTES: u64 = 256 << 20;
/// The memory that the cache of backgrounds may take. Only the videos that are being read need theirs.
pub const BACKGROUND_BYTES: u64 = 32 << 20;

/// The batches that were read lately, by key.
pub type BatchCache = Cache<String, RecordBatch, MemoryWeighter>;

/// Weighs a cached batch by the memory that it takes.
#[derive(Debug, Clone)]
pub struct MemoryWeighter;

impl Weighter<String, RecordBatch> for MemoryWeighter {
    fn weight(&self, _: &String, batch: &RecordBatch) -> u64 {
        batch.get_array_memory_size() as u64
    }
}

/// An empty cache that takes up to this much memory.
pub fn new(bytes: u64) -> BatchCache {
    Cache::with_weighter(bytes as usize / MAX_DECODED_BYTES, bytes, MemoryWeighter)
}
