//! A cache in memory of what was read lately, of bounded size. Those who want one key at once share one read.

use anyhow::Result;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use std::sync::Arc;

/// The cache plans for this many entries, which is few enough that it does not split its memory into shards.
const EXPECTED_ENTRIES: usize = 16;

pub struct Memo<T> {
    /// Each value has the bytes that it counts for.
    cache: Cache<String, (Arc<T>, u64), StoredWeight>,
    bytes_of: fn(&T) -> usize,
}

#[derive(Clone)]
struct StoredWeight;

impl<T> Weighter<String, (T, u64)> for StoredWeight {
    fn weight(&self, _: &String, value: &(T, u64)) -> u64 {
        value.1
    }
}

impl<T> Memo<T> {
    pub fn new(mib: u64, bytes_of: fn(&T) -> usize) -> Self {
        Self { cache: Cache::with_weighter(EXPECTED_ENTRIES, mib << 20, StoredWeight), bytes_of }
    }

    /// The value under `key`, which `read` gives on a miss. A value that is larger than the cache is kept all the same,
    /// since each step through its video would read it again.
    pub async fn get(&self, key: String, read: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let weighed = async {
            let value = read.await?;
            let bytes = ((self.bytes_of)(&value) as u64).clamp(1 << 10, self.cache.capacity() / 2);
            anyhow::Ok((Arc::new(value), bytes))
        };
        Ok(self.cache.get_or_insert_async(&key, weighed).await?.0)
    }
}
