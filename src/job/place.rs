//! A folder or a prefix of a bucket, from which a job takes files or to which it gives them.

use crate::transfer::Staged;
use anyhow::{Context, Result, ensure};
use framelake_formats::tree;
use framelake_lake::bucket::{self, redact};
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

/// A larger file is fetched in parts, since the time limit of a request covers all of its body.
const RANGE_BYTES: u64 = 8 << 20;

pub struct Place {
    pub location: String,
    /// The folder itself, or where a bucket's files are once they are fetched.
    pub root: PathBuf,
    bucket: Option<(Arc<dyn ObjectStore>, TempDir)>,
}

/// What a listing says of a file.
pub struct Listed {
    /// Below the root.
    pub path: PathBuf,
    pub size: u64,
    /// Its time of modification, or a bucket's tag.
    pub version: String,
    /// When it was last written, or put where it is.
    pub changed: SystemTime,
}

impl Place {
    pub fn open(location: &str, patience: Duration) -> Result<Self> {
        let Some(objects) = bucket::open(location, patience)? else {
            let root = Path::new(location).canonicalize().unwrap_or(location.into());
            return Ok(Self { location: root.display().to_string(), root, bucket: None });
        };
        // Images directly in it are named after it, as in a folder.
        let (location, copies) = (location.trim_end_matches('/'), tempfile::tempdir()?);
        let root = copies.path().join(Path::new(location).file_name().context("it has no name")?);
        Ok(Self { location: location.into(), root, bucket: Some((objects, copies)) })
    }

    pub fn is_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    /// `text` with the user's name for each file in it.
    pub fn named(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), &self.location)
    }

    fn key(&self, path: &Path) -> Result<Key> {
        Ok(Key::parse(tree::relative_name(&self.root, path))?)
    }

    /// Every file that is not hidden. One that cannot be listed does not stop the others.
    pub async fn list(&self) -> Result<Vec<Result<Listed>>> {
        let Some((objects, _)) = &self.bucket else {
            ensure!(self.root.is_dir(), "{} is not a folder", self.location);
            return Ok(tree::files(&self.root).map(|path| path.map(stat)).collect());
        };
        let objects: Vec<_> = (objects.list(None).try_collect().await.map_err(redact))
            .with_context(|| format!("cannot list {}", self.location))?;
        let visible =
            objects.into_iter().filter(|object| object.location.parts().all(|part| !part.as_ref().starts_with('.')));
        let listed = |object: object_store::ObjectMeta| Listed {
            path: self.root.join(object.location.as_ref()),
            size: object.size,
            version: object.e_tag.unwrap_or(object.last_modified.to_rfc3339()),
            changed: object.last_modified.into(),
        };
        Ok(visible.map(listed).map(Ok).collect())
    }

    /// Makes the file at `path` readable, and says whether it exists.
    pub async fn fetch(&self, path: &Path) -> Result<bool> {
        let Some((objects, _)) = &self.bucket else { return Ok(path.try_exists()?) };
        let fetch = async {
            let key = self.key(path)?;
            let whole = match objects.get(&key).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(false),
                found => found.map_err(redact)?,
            };
            let (copy, size, if_match) = (Staged::create(path)?, whole.meta.size, whole.meta.e_tag.clone());
            let mut whole = Some(whole).filter(|_| size <= RANGE_BYTES);
            for start in (0..size).step_by(RANGE_BYTES as usize) {
                let range = Some((start..size.min(start + RANGE_BYTES)).into());
                let options = GetOptions { range, if_match: if_match.clone(), ..GetOptions::default() };
                let part = match whole.take() {
                    Some(whole) => whole,
                    None => objects.get_opts(&key, options).await.map_err(redact)?,
                };
                std::io::Write::write_all(&mut copy.file(), &part.bytes().await.map_err(redact)?)?;
            }
            copy.finish().map(|()| true)
        };
        fetch.await.with_context(|| format!("cannot fetch {}", path.display()))
    }

    /// Frees the room that fetched files take.
    pub fn drop_copies(&self, paths: &[PathBuf]) -> Result<()> {
        Ok(paths.iter().filter(|_| self.is_bucket()).try_for_each(std::fs::remove_file)?)
    }

    /// Gives `name` the content of `file`, whole or not at all.
    pub async fn put(&self, name: &str, file: &Path) -> Result<()> {
        let put = async {
            let Some((objects, _)) = &self.bucket else {
                let staged = Staged::create(&self.root.join(name))?;
                std::io::copy(&mut std::fs::File::open(file)?, &mut staged.file())?;
                return staged.finish();
            };
            let mut upload = BufWriter::new(objects.clone(), Key::parse(name)?);
            tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut upload).await.map_err(redact)?;
            upload.shutdown().await.map_err(redact)
        };
        put.await.with_context(|| format!("cannot write {name} to {}", self.location))
    }
}

/// A file that cannot be looked at is listed all the same, so that its film fails as a whole.
fn stat(path: PathBuf) -> Listed {
    let Ok(file) = path.metadata() else {
        return Listed { path, size: 0, version: String::new(), changed: SystemTime::UNIX_EPOCH };
    };
    // A copy may keep the time of modification, but never that of the last change of status.
    let changed = SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    Listed { path, size: file.len(), version: format!("{}.{}", file.mtime(), file.mtime_nsec()), changed }
}
