//! A run's own folder, the only place where it writes before it commits.

use super::{FileRef, Snapshot, Store};
use anyhow::Result;
use bytes::Bytes;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Writer {
    store: Arc<Store>,
    pub(super) started_from: i64,
    run_id: String,
}

impl Writer {
    /// Starts a run. `kind` is a word for what it does, and begins its id.
    pub fn begin(snapshot: &Snapshot, kind: &str) -> Result<Self> {
        snapshot.manifest.check_writable()?;
        let run_id = format!("{kind}-{}", uuid::Uuid::new_v4().simple());
        Ok(Self { store: snapshot.store.clone(), started_from: snapshot.manifest.version, run_id })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    pub fn folder(&self) -> String {
        format!("data/{:012}-{}", self.started_from, self.run_id)
    }

    /// The run id in the name of a run's folder.
    pub fn run_id_of(folder: &str) -> Option<&str> {
        Some(folder.split_once('-')?.1)
    }

    /// Stores a file under its own hash, so writing it twice is harmless.
    pub async fn put(&self, kind: &str, extension: &str, bytes: Bytes, rows: usize) -> Result<FileRef> {
        let mut file = FileRef::new(String::new(), &bytes, rows);
        file.path = format!("{}/{kind}/{}{extension}", self.folder(), file.hash);
        self.store.create(&file.path, bytes).await?;
        Ok(file)
    }
}
