//! A lake's folder or bucket. Files are only ever created, whole, and never replaced.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ListResult, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use serde::{Deserialize, Serialize};
use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use url::Url;

/// Some rows of a stored file, or all of a file that has no rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    /// Relative to the lake.
    pub path: String,
    pub size: i64,
    pub hash: String,
    pub first_row: i64,
    pub rows: i64,
}

impl FileRef {
    pub fn new(path: String, bytes: &[u8], rows: usize) -> Self {
        Self { path, size: bytes.len() as i64, hash: super::hash(bytes), first_row: 0, rows: rows as i64 }
    }
}

/// The store could not be reached or written. Unlike damage to a file, that may pass.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path} in the lake {lake}")]
pub struct StoreFailure {
    action: &'static str,
    path: String,
    lake: String,
}

#[derive(Debug)]
pub struct Store {
    location: String,
    objects: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
    pub(super) lake_id: OnceCell<String>,
}

impl Store {
    /// Opens a folder or `s3://bucket/prefix`. A missing folder is made only if `create` is set.
    /// Otherwise it reads as a lake that does not exist yet, which nothing may write to.
    pub fn open(location: &str, create: bool) -> Result<Arc<Self>> {
        let folder = match Url::parse(location) {
            Ok(url) if url.scheme() == "s3" => return Ok(Self::over(location, Arc::new(bucket(&url)?))),
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().ok().with_context(|| format!("{location} is not a local path"))?
            }
            _ if location.contains("://") => bail!("the lake {location} is neither a folder nor s3://bucket/prefix"),
            _ => PathBuf::from(location),
        };
        let open = || -> Result<Arc<Self>> {
            if create {
                std::fs::create_dir_all(&folder)?;
            } else if !folder.try_exists()? {
                return Ok(Self::over(location, Arc::new(object_store::memory::InMemory::new())));
            }
            let objects = Arc::new(LocalFileSystem::new_with_prefix(&folder)?);
            Ok(Arc::new(Self {
                location: location.into(),
                objects,
                folder: Some(folder.clone()),
                lake_id: OnceCell::new(),
            }))
        };
        open().with_context(|| format!("cannot open the lake {location}"))
    }

    pub fn over(location: &str, objects: Arc<dyn ObjectStore>) -> Arc<Self> {
        Arc::new(Self { location: location.into(), objects, folder: None, lake_id: OnceCell::new() })
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    fn failure(&self, action: &'static str, path: &str) -> StoreFailure {
        StoreFailure { action, path: path.into(), lake: self.location.clone() }
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let key = Key::parse(path)?;
        match async { self.objects.get(&key).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            result => result.map(Some).with_context(|| self.failure("read", path)),
        }
    }

    /// The whole file, checked against its hash.
    pub async fn read(&self, file: &FileRef) -> Result<Bytes> {
        let bytes = self.get(&file.path).await?.with_context(|| format!("{} is missing from the lake", file.path))?;
        let copy = bytes.clone();
        let hash = tokio::task::spawn_blocking(move || super::hash(&copy)).await?;
        ensure!(hash == file.hash, "{} is damaged: it does not match its hash", file.path);
        Ok(bytes)
    }

    /// Creates the file if it is absent, and says whether it did.
    pub async fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let key = Key::parse(path)?;
        let created = match &self.folder {
            Some(folder) => {
                let file = folder.join(key.as_ref());
                tokio::task::spawn_blocking(move || create_synced(&file, &bytes)).await?.map_err(anyhow::Error::from)
            }
            None => match self.objects.put_opts(&key, bytes.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true).map_err(anyhow::Error::from),
            },
        };
        created.with_context(|| self.failure("write", path))
    }

    /// The files and folders directly in `folder`.
    pub async fn list(&self, folder: &str) -> Result<ListResult> {
        self.objects.list_with_delimiter(Some(&Key::parse(folder)?)).await.with_context(|| self.failure("list", folder))
    }
}

fn bucket(url: &Url) -> Result<impl ObjectStore> {
    let name = url.host_str().context("an S3 lake is written s3://bucket/prefix")?;
    let retry = RetryConfig { retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
    if builder.get_config_value(&AmazonS3ConfigKey::Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://")) {
        builder = builder.with_allow_http(true);
    }
    Ok(PrefixStore::new(builder.build()?, Key::from_url_path(url.path())?))
}

/// `object_store` does not sync a local file, so a power cut could leave an empty manifest.
fn create_synced(path: &Path, bytes: &[u8]) -> std::io::Result<bool> {
    let folder = path.parent().expect("a lake's files are in its folder");
    create_folder_synced(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error),
        Ok(_) => File::open(folder)?.sync_all().map(|()| true),
    }
}

fn create_folder_synced(folder: &Path) -> std::io::Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    std::fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
