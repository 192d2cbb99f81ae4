//! A folder, or a prefix of an S3 bucket, that a job reads files from or writes files to. A bucket's files are fetched
//! to a temporary folder, so callers work with local paths either way.

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use framelake_formats::output::{HEAD_BYTES, OutputFile, OutputKind};
use framelake_formats::{tree, video};
use framelake_lake::bucket::{self, Bucket, if_present, redact, with_retries};
use futures::{TryFutureExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStoreExt};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

/// A larger file is fetched in parts, since the time limit of a request covers all of its body.
const RANGE_BYTES: u64 = 8 << 20;

/// An opened folder or bucket prefix.
pub struct Location {
    /// The folder's path or the bucket's URL, as shown to the user.
    pub address: String,
    /// The folder itself, or where a bucket's files are once they are fetched.
    pub root: PathBuf,
    /// The bucket and the folder for its fetched copies, or None for a local folder.
    bucket: Option<(Bucket, TempDir)>,
    /// How long to retry a bucket that does not answer.
    patience: Duration,
}

/// What a listing says of a file.
pub struct ListedFile {
    /// The file's path, which starts with the location's root.
    pub path: PathBuf,
    pub size: u64,
    /// The file's time of modification, or its ETag in a bucket.
    pub version: String,
    /// When the file was last written or moved.
    pub changed: SystemTime,
}

impl Location {
    pub fn open(location: &str, patience: Duration) -> Result<Self> {
        let Some(bucket) = bucket::open(location, patience)? else {
            let root = Path::new(location).canonicalize().unwrap_or(location.into());
            return Ok(Self { address: root.display().to_string(), root, bucket: None, patience });
        };
        // The root has the prefix's name, since images directly in it are named after it, as in a folder.
        let location = location.trim_end_matches('/');
        let copies = tempfile::tempdir()?;
        let root = copies.path().join(Path::new(location).file_name().context("it has no name")?);
        Ok(Self { address: location.into(), root, bucket: Some((bucket, copies)), patience })
    }

    pub fn is_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    /// `text` with the local path of each file replaced by its address.
    pub fn named(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), &self.address)
    }

    /// The bucket's key for a path below the root.
    fn key(&self, path: &Path) -> Result<Key> {
        Ok(Key::parse(tree::relative_name(&self.root, path))?)
    }

    /// Every file that is not hidden. One that cannot be listed does not stop the others.
    pub async fn list(&self) -> Result<Vec<Result<ListedFile>>> {
        let Some((bucket, _)) = &self.bucket else {
            ensure!(self.root.is_dir(), "{} is not a folder", self.address);
            return Ok(tree::files(&self.root).map(|path| path.map(stat)).collect());
        };
        let objects: Vec<_> =
            (with_retries(self.patience, || bucket.objects.list(None).try_collect()).await.map_err(redact))
                .with_context(|| format!("cannot list {}", self.address))?;
        let visible =
            objects.into_iter().filter(|object| object.location.parts().all(|part| !part.as_ref().starts_with('.')));
        let listed = |object: object_store::ObjectMeta| ListedFile {
            path: self.root.join(object.location.as_ref()),
            size: object.size,
            version: object.e_tag.unwrap_or(object.last_modified.to_rfc3339()),
            changed: object.last_modified.into(),
        };
        let unreadable_videos = bucket.invalid_keys().into_iter().filter(|key| video::is_video_file(key.as_ref()));
        let refusal =
            |key| anyhow!("{}/{key}: a key with `//`, `.` or `..` in its path cannot be read: rename it", self.address);
        Ok(visible.map(listed).map(Ok).chain(unreadable_videos.map(refusal).map(Err)).collect())
    }

    /// Downloads the file to `path` if the location is a bucket. Returns false if the file does not exist.
    pub async fn fetch(&self, path: &Path) -> Result<bool> {
        let Some((Bucket { objects, .. }, _)) = &self.bucket else { return Ok(path.try_exists()?) };
        let fetch = async {
            let key = &self.key(path)?;
            let open = || async {
                let Some(whole) = if_present(objects, key, objects.get(key).await).await? else { return Ok(None) };
                let meta = whole.meta.clone();
                Ok(Some((if meta.size <= RANGE_BYTES { whole.bytes().await? } else { Default::default() }, meta)))
            };
            let Some((bytes, meta)) = with_retries(self.patience, open).await.map_err(redact)? else {
                return Ok(false);
            };
            let copy = OutputFile::create(path, OutputKind::Scratch)?;
            copy.file().write_all(&bytes)?;
            for start in (bytes.len() as u64..meta.size).step_by(RANGE_BYTES as usize) {
                let range = Some((start..meta.size.min(start + RANGE_BYTES)).into());
                let options = GetOptions { range, if_match: meta.e_tag.clone(), ..GetOptions::default() };
                let part = || async { objects.get_opts(key, options.clone()).await?.bytes().await };
                copy.file().write_all(&with_retries(self.patience, part).await.map_err(redact)?)?;
            }
            copy.finish().map(|()| true)
        };
        fetch.await.with_context(|| format!("cannot fetch {}", path.display()))
    }

    /// Deletes fetched copies. A local folder's files are left alone.
    pub fn drop_copies(&self, paths: &[PathBuf]) -> Result<()> {
        Ok(paths.iter().filter(|path| self.is_bucket() && path.exists()).try_for_each(std::fs::remove_file)?)
    }

    /// Gives `name` the content of `file`, whole or not at all.
    pub async fn put(&self, name: &str, file: &Path, kind: OutputKind) -> Result<()> {
        let path = self.root.join(name);
        let failed = || format!("cannot write {name} to {}", self.address);
        let Some((bucket, _)) = &self.bucket else {
            let output = OutputFile::create(&path, kind)?;
            std::io::copy(&mut std::fs::File::open(file)?, &mut output.file()).with_context(failed)?;
            return output.finish();
        };
        let put = async {
            let key = &Key::parse(name)?;
            if let Some(head) = self.first_bytes(bucket, key).await? {
                OutputFile::create(&path, OutputKind::Scratch)?.finish_with(&head)?;
                kind.check_replaceable(&path)?;
            }
            let upload = || async {
                let mut upload = BufWriter::new(bucket.objects.clone(), key.clone());
                tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut upload).await?;
                upload.shutdown().await
            };
            let failure = |error: std::io::Error| {
                error
                    .downcast()
                    .unwrap_or_else(|error| object_store::Error::Generic { store: "S3", source: error.into() })
            };
            with_retries(self.patience, || upload().map_err(failure)).await.map_err(redact)
        };
        put.await.with_context(failed)
    }

    /// The first bytes of an object in `bucket`, or None if it is missing or empty.
    async fn first_bytes(&self, bucket: &Bucket, key: &Key) -> Result<Option<Bytes>> {
        let objects = &bucket.objects;
        let read = || async {
            let Some(file) = if_present(objects, key, objects.head(key).await).await? else { return Ok(None) };
            if file.size == 0 {
                return Ok(None);
            }
            objects.get_range(key, 0..file.size.min(HEAD_BYTES)).await.map(Some)
        };
        with_retries(self.patience, read).await.map_err(redact)
    }
}

/// Describes a local file. One that cannot be looked at is listed all the same, so that its video fails as a whole.
fn stat(path: PathBuf) -> ListedFile {
    let Ok(file) = path.metadata() else {
        return ListedFile { path, size: 0, version: String::new(), changed: SystemTime::UNIX_EPOCH };
    };
    // A copy may keep the time of modification, but never that of the last change of status.
    let changed = SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    ListedFile { path, size: file.len(), version: format!("{}.{}", file.mtime(), file.mtime_nsec()), changed }
}
