//! File access to a lake, in a local folder or an S3 bucket. What a version lists is only ever created, whole, and
//! never replaced.

use super::batch_cache::{self, BatchCache};
use super::buffers::BufferPool;
use super::local_fs::{create_folder_synced, create_synced, replace_synced};
use super::{bucket, hashing};
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use framelake_analysis::profile::{Stage, timed};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::sleep;
use url::Url;

/// How long a request may go unanswered before the user is warned.
const SLOW_REQUEST_WARNING: Duration = Duration::from_secs(10);

/// A reference to some rows of a stored file, or to all of a file that has no rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    /// The file's path, relative to the lake.
    pub path: String,
    pub size: i64,
    pub hash: String,
    pub first_row: i64,
    pub rows: i64,
}

impl FileRef {
    /// A reference to all of a file with this content.
    pub fn new(path: String, bytes: &[u8], rows: usize) -> Self {
        Self { path, size: bytes.len() as i64, hash: hashing::hash(bytes), first_row: 0, rows: rows as i64 }
    }
}

/// A file that has been fetched, but not yet checked against its hash.
pub struct Fetched {
    pub file: FileRef,
    bytes: Bytes,
}

impl Fetched {
    /// The file's bytes, if they match its hash.
    pub fn checked(&self) -> Result<Bytes> {
        let is_whole = timed(Stage::Checking, || hashing::matches(&self.bytes, &self.file.hash));
        ensure!(is_whole, "{} is damaged: it does not match its hash", self.file.path);
        Ok(self.bytes.clone())
    }
}

/// The error for a store that could not be reached or written. Unlike damage to a file, such a failure may pass.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path} in the lake {lake}")]
pub struct StoreFailure {
    action: &'static str,
    path: String,
    lake: String,
}

/// A lake's storage, with paths relative to its root.
#[derive(Debug)]
pub struct Store {
    location: String,
    objects: Arc<dyn ObjectStore>,
    /// The folder of a local lake, whose writes bypass `objects` so that they are synced.
    folder: Option<PathBuf>,
    /// How long a request is retried.
    patience: Duration,
    /// The lake's id, once a manifest has been read.
    pub(super) lake_id: OnceCell<String>,
    buffers: BufferPool,
    pub(super) packs: BatchCache,
    /// The videos' median images, by their keys in `cache/`.
    pub backgrounds: BatchCache,
}

impl Store {
    /// Opens a folder or `s3://bucket/prefix`. A missing folder is made only if `create` is set.
    /// Otherwise it reads as a lake that does not exist yet, which nothing may write to.
    pub fn open(location: &str, create: bool, patience: Duration) -> Result<Arc<Self>> {
        if let Some(bucket) = bucket::open(location, patience)? {
            return Ok(Self::over(location, bucket.objects, patience));
        }
        let folder = match Url::parse(location) {
            Ok(url) if url.scheme() == "file" => {
                ensure!(
                    !location.contains(['#', '?']),
                    "{location} would be cut short at its # or ?: give a plain path"
                );
                url.to_file_path().ok().with_context(|| format!("{location} is not a local path"))?
            }
            _ if location.contains("://") => bail!("the lake {location} is neither a folder nor s3://bucket/prefix"),
            _ => PathBuf::from(location),
        };
        let open = || -> Result<Arc<Self>> {
            ensure!(!folder.is_file(), "it is a file, but a lake is a folder");
            if create {
                std::fs::create_dir_all(&folder)?;
            } else if !folder.try_exists()? {
                return Ok(Self::over(location, Arc::new(object_store::memory::InMemory::new()), patience));
            }
            Ok(Self::new(location, Arc::new(LocalFileSystem::new_with_prefix(&folder)?), Some(folder), patience))
        };
        open().with_context(|| format!("cannot open the lake {location}"))
    }

    /// A store on top of any object store. `location` only names it in messages.
    pub fn over(location: &str, objects: Arc<dyn ObjectStore>, patience: Duration) -> Arc<Self> {
        Self::new(location, objects, None, patience)
    }

    fn new(location: &str, objects: Arc<dyn ObjectStore>, folder: Option<PathBuf>, patience: Duration) -> Arc<Self> {
        let packs = batch_cache::new(batch_cache::PACK_BYTES);
        let backgrounds = batch_cache::new(batch_cache::BACKGROUND_BYTES);
        Arc::new(Self {
            location: location.into(),
            objects,
            folder,
            patience,
            lake_id: OnceCell::new(),
            buffers: BufferPool::default(),
            packs,
            backgrounds,
        })
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// How many small files to read at once. A bucket needs many reads to hide its latency. In a folder, each takes a
    /// thread, with a heap of its own.
    pub(super) fn small_reads_at_once(&self) -> usize {
        if self.folder.is_some() { 4 } else { 64 }
    }

    fn failure(&self, action: &'static str, path: &str) -> StoreFailure {
        StoreFailure { action, path: path.into(), lake: self.location.clone() }
    }

    /// Sends a request with retries, warns if it takes long, and reports its failure as a [`StoreFailure`].
    async fn request<T, F>(&self, action: &'static str, path: &str, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let attempts = bucket::with_retries(self.patience, send);
        let warn = async {
            sleep(SLOW_REQUEST_WARNING).await;
            tracing::warn!("still waiting to {action} {path} in the lake {}", self.location);
            std::future::pending().await
        };
        let outcome = tokio::select! { biased; outcome = attempts => outcome, never = warn => never };
        outcome.map_err(bucket::redact).with_context(|| self.failure(action, path))
    }

    /// The bytes at `path`, unchecked, or `None` if there is no such file.
    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let key = &Key::parse(path)?;
        let get = || async { self.buffers.read(self.objects.get(key).await?).await };
        self.request("read", path, || async { bucket::if_present(&self.objects, key, get().await).await }).await
    }

    pub(super) async fn exists(&self, path: &str) -> Result<bool> {
        let key = &Key::parse(path)?;
        let head = || async { bucket::if_present(&self.objects, key, self.objects.head(key).await).await };
        Ok(self.request("read", path, head).await?.is_some())
    }

    /// The whole file, checked against its hash.
    pub async fn read(&self, file: &FileRef) -> Result<Bytes> {
        let fetched = self.fetch(file).await?;
        tokio::task::spawn_blocking(move || fetched.checked()).await?
    }

    /// Fetches a file that must exist, and leaves the check of its hash to the caller.
    pub async fn fetch(&self, file: &FileRef) -> Result<Fetched> {
        let bytes = self.get(&file.path).await?.with_context(|| format!("{} is missing from the lake", file.path))?;
        Ok(Fetched { file: file.clone(), bytes })
    }

    /// Creates the file if it is absent. False means that it is there, though perhaps from this
    /// very call, if a reply was lost.
    pub async fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let key = &Key::parse(path)?;
        if let Some(folder) = &self.folder {
            let file = folder.join(key.as_ref());
            let created = tokio::task::spawn_blocking(move || create_synced(&file, &bytes)).await?;
            return created.with_context(|| self.failure("write", path));
        }
        // S3 also turns a write away while another is under way, and that one may yet fail.
        for attempt in 1..=bucket::MAX_ATTEMPTS {
            if self.put_if_absent(key, &bytes).await? {
                return Ok(true);
            }
            if self.exists(path).await? {
                return Ok(false);
            }
            sleep(bucket::backoff(attempt)).await;
        }
        Err(anyhow::anyhow!("the store says that it exists, but cannot show it").context(self.failure("write", path)))
    }

    /// Gives the file this content, whether or not it exists.
    pub(super) async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        let key = &Key::parse(path)?;
        let Some(folder) = &self.folder else {
            return self.request("write", path, || self.objects.put(key, bytes.clone().into())).await.map(drop);
        };
        let file = folder.join(key.as_ref());
        let replaced = tokio::task::spawn_blocking(move || replace_synced(&file, &bytes)).await?;
        replaced.with_context(|| self.failure("write", path))
    }

    /// Sends one conditional put, and returns whether the store accepted it.
    async fn put_if_absent(&self, key: &Key, bytes: &Bytes) -> Result<bool> {
        let put = || async {
            match self.objects.put_opts(key, bytes.clone().into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        self.request("write", key.as_ref(), put).await
    }

    /// Creates a marker file, whose content is unimportant and which need not survive a power cut. Returns whether this
    /// very call created it.
    pub async fn create_marker(&self, path: &str) -> Result<bool> {
        let key = Key::parse(path)?;
        let Some(folder) = &self.folder else {
            let token = Bytes::from(uuid::Uuid::new_v4().to_string());
            return Ok(self.put_if_absent(&key, &token).await? || self.get(path).await? == Some(token));
        };
        let file = folder.join(key.as_ref());
        match create_folder_synced(file.parent().unwrap_or(folder)).and_then(|()| File::create_new(&file)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map(|_| true).with_context(|| self.failure("write", path)),
        }
    }

    /// Sets a marker file's modification time to the present.
    pub(super) async fn touch(&self, path: &str) -> Result<()> {
        let key = &Key::parse(path)?;
        self.request("write", path, || self.objects.put(key, Bytes::new().into())).await.map(drop)
    }

    /// The files and folders directly in `folder`.
    pub async fn list(&self, folder: &str) -> Result<ListResult> {
        let key = &Key::parse(folder)?;
        self.request("list", folder, || self.objects.list_with_delimiter(Some(key))).await
    }

    /// Every file below `folder`.
    pub(super) async fn list_all(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        let key = &Key::parse(folder)?;
        self.request("list", folder, || self.objects.list(Some(key)).try_collect()).await
    }

    /// The files below `folder` whose paths sort after `path`.
    pub(super) async fn list_after(&self, folder: &str, path: &str) -> Result<Vec<ObjectMeta>> {
        let key = &Key::parse(folder)?;
        let offset = &Key::parse(path)?;
        self.request("list", folder, || self.objects.list_with_offset(Some(key), offset).try_collect()).await
    }

    /// Deletes the files. Those that are gone already are no error.
    pub(super) async fn delete(&self, paths: &[String]) -> Result<()> {
        for paths in paths.chunks(1000) {
            let keys = &paths.iter().map(Key::parse).collect::<Result<Vec<_>, _>>()?;
            let delete = || {
                let deleted = self.objects.delete_stream(futures::stream::iter(keys.clone()).map(Ok).boxed());
                deleted.map(|outcome| if_found(outcome).map(drop)).try_collect::<()>()
            };
            self.request("delete", &paths[0], delete).await?;
        }
        Ok(())
    }

    /// Removes the local folders that deleting `path` has emptied, but for the topmost, in which
    /// others may be about to write.
    pub(super) fn remove_emptied_folders(&self, path: &str) {
        let Some(root) = &self.folder else { return };
        let mut folders = Path::new(path).ancestors().skip(1).filter(|folder| folder.components().count() > 1);
        // The removal fails at the first folder that is not empty, which ends it.
        let _ = folders.try_for_each(|folder| std::fs::remove_dir(root.join(folder)));
    }
}

/// Turns the error for a missing file into `None`.
fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
