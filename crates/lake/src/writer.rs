//! A run, which is one command's work on the lake, and its own folder: the only place where it writes before it
//! commits.

use super::entries::Sidecar;
use super::hashing;
use super::lease::Lease;
use super::run_name;
use super::snapshot::Snapshot;
use super::store::{FileRef, Store};
use anyhow::Result;
use bytes::Bytes;
use std::collections::HashSet;
use std::sync::Arc;

/// A run's handle for writing files, and for committing them with [`Writer::commit`].
#[derive(Debug, Clone)]
pub struct Writer {
    store: Arc<Store>,
    /// The lake's version when the run began.
    pub(super) started_from: i64,
    run_id: String,
}

impl Writer {
    /// Does `work` as one run, under a lease: a heartbeat file that keeps garbage collection from deleting the run's
    /// files. `kind` is a word for what the run does, and begins its id.
    pub async fn run<T>(snapshot: &Snapshot, kind: &str, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        snapshot.manifest.check_writable()?;
        let run_id = format!("{kind}-{}", uuid::Uuid::new_v4().simple());
        let writer = Self { store: snapshot.store.clone(), started_from: snapshot.manifest.version, run_id };
        let lease = Lease::acquire(&writer.store, &writer.name()).await?;
        let outcome = work(&writer).await;
        lease.release().await;
        outcome
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// The name of the run's folder, and of its lease.
    fn name(&self) -> String {
        run_name::format(self.started_from, &self.run_id)
    }

    /// The path of the run's folder in the lake.
    pub fn folder(&self) -> String {
        format!("data/{}", self.name())
    }

    /// The version that a run started from and its id, from the path of its folder or its lease.
    pub fn of_path(path: &str) -> Option<(i64, &str)> {
        run_name::parse(path)
    }

    /// Deletes the files among this run's sidecars (files of one column's values) that its commit does not list.
    pub async fn tidy(&self, committed: &[Sidecar]) {
        self.delete_others("sidecars", &committed.iter().map(|sidecar| sidecar.file.path.clone()).collect()).await;
    }

    /// Deletes this run's files of pixels and of time stamps, except those at the `committed` paths.
    pub async fn tidy_frames(&self, committed: &HashSet<String>) {
        futures::join!(self.delete_others("segments", committed), self.delete_others("stamps", committed));
    }

    /// Deletes the files in the run's subfolder `kind`, but for those in `kept`. What cannot be deleted is left to
    /// `gc`.
    async fn delete_others(&self, kind: &str, kept: &HashSet<String>) {
        let delete = async {
            let files = self.store.list_all(&format!("{}/{kind}", self.folder())).await?;
            let paths = files.iter().map(|file| file.location.to_string());
            self.store.delete(&paths.filter(|path| !kept.contains(path)).collect::<Vec<_>>()).await
        };
        delete.await.unwrap_or_else(|error| tracing::debug!("working files stay: {error:#}"));
    }

    /// Stores a file in the run's subfolder `kind` under its own hash, so writing it twice is harmless.
    pub async fn put(&self, kind: &str, extension: &str, bytes: Bytes, rows: usize) -> Result<FileRef> {
        let hash = hashing::hash(&bytes);
        self.put_hashed(kind, extension, bytes, rows, hash).await
    }

    /// As [`Self::put`], for a file whose hash is known.
    pub(super) async fn put_hashed(
        &self,
        kind: &str,
        extension: &str,
        bytes: Bytes,
        rows: usize,
        hash: String,
    ) -> Result<FileRef> {
        let path = format!("{}/{kind}/{hash}{extension}", self.folder());
        let file = FileRef { path, size: bytes.len() as i64, hash, first_row: 0, rows: rows as i64 };
        self.store.create(&file.path, bytes).await?;
        Ok(file)
    }
}
