//! Results that can be made again, kept by content key outside the manifest.

use super::Store;
use bytes::Bytes;

fn path(key: &str, name: &str) -> String {
    format!("cache/{key}/{name}")
}

/// What was kept under this key and name, unless it cannot be read or is damaged.
pub async fn get(store: &Store, key: &str, name: &str) -> Option<Bytes> {
    let file = store.get(&path(key, name)).await.ok()??;
    match file.split_first_chunk() {
        Some((hash, body)) if blake3::hash(body) == *hash => Some(file.slice(blake3::OUT_LEN..)),
        _ => {
            tracing::warn!("{} is damaged, so its result is computed again", path(key, name));
            // Without write access it stays, and so does the warning.
            let _ = store.delete(&[path(key, name)]).await;
            None
        }
    }
}

/// A failure is ignored, so that a query needs no write access.
pub async fn put(store: &Store, key: &str, name: &str, body: &[u8]) {
    let file = [blake3::hash(body).as_bytes(), body].concat();
    if let Err(error) = store.create(&path(key, name), file.into()).await {
        tracing::debug!("a result is not kept: {error:#}");
    }
}
