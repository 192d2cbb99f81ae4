//! The reserve file, which holds disk space in a local lake for the commit that `gc` must make before it can free a
//! full disk.

use super::store::Store;
use anyhow::Result;
use std::io::ErrorKind;

const PATH: &str = "reserve";
/// Room for the folders, the lease and the file system's own records.
const SPARE_BYTES: usize = 64 << 10;

/// Makes the reserve if it is missing or too small. On a full disk that fails, and a later commit tries again.
pub(super) async fn ensure_exists(store: &Store, manifest_bytes: usize) {
    let Some(folder) = store.folder() else { return };
    let needed = SPARE_BYTES + 2 * manifest_bytes;
    if folder.join(PATH).metadata().is_ok_and(|reserve| reserve.len() >= needed as u64) {
        return;
    }
    // A file system that compresses would keep no room for zeros.
    let noise: Vec<u8> = rand::random_iter().take(2 * needed).collect();
    store.replace(PATH, noise.into()).await.unwrap_or_else(|error| tracing::debug!("no room is reserved: {error:#}"));
}

/// Does `work`, and if the disk is full, deletes the reserve and does it again.
pub(super) async fn retry_if_disk_full<T>(store: &Store, work: impl AsyncFn() -> Result<T>) -> Result<T> {
    let is_full = |error: &anyhow::Error| {
        let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    };
    match work().await {
        Err(error) if is_full(&error) => {
            store.delete(&[PATH.into()]).await?;
            work().await
        }
        outcome => outcome,
    }
}
