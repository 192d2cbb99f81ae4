//! A cache of results that can be computed again, stored by content key outside the manifest. Each file is a checksum
//! followed by the result.

use super::store::Store;
use bytes::Bytes;

fn path(key: &str, name: &str) -> String {
    format!("cache/{key}/{name}")
}

/// The result under this key and name, unless it is absent, unreadable or damaged.
pub async fn get(store: &Store, key: &str, name: &str) -> Option<Bytes> {
    let file = store.get(&path(key, name)).await.ok()??;
    match file.split_first_chunk() {
        Some((hash, body)) if blake3::hash(body) == *hash => Some(file.slice(blake3::OUT_LEN..)),
        _ => {
            tracing::warn!("{} is damaged, so its result is computed again", path(key, name));
            // Without write access the damaged file stays, and the warning recurs.
            let _ = store.delete(&[path(key, name)]).await;
            None
        }
    }
}

/// Whether there is a result under this key and name. It may yet prove damaged.
pub async fn has(store: &Store, key: &str, name: &str) -> bool {
    store.exists(&path(key, name)).await.unwrap_or(false)
}

/// Stores a result. A failure is ignored, so that a query needs no write access.
pub async fn put(store: &Store, key: &str, name: &str, body: &[u8]) {
    let file = [blake3::hash(body).as_bytes(), body].concat();
    if let Err(error) = store.create(&path(key, name), file.into()).await {
        tracing::debug!("a result is not kept: {error:#}");
    }
}
