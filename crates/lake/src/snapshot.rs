//! One version of a lake, which never changes. Each table of the index is read when first needed.
//!
//! The index is the Parquet tables that list the version's videos, files and models. A segment is a chunk of
//! consecutive frames of one video. A sidecar is the file with one column's values for one segment.

use super::entries::{Entry, Model, Run, Segment, SegmentKey, Sidecar, Tombstone, Video};
use super::manifest::{Column, Manifest};
use super::store::{FileRef, Store};
use super::{index, versions};
use anyhow::{Context, Result, ensure};
use framelake_analysis::messages::suggestion;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::OnceCell;

/// The current rows of one index table, by key.
type IndexTable<T> = BTreeMap<<T as Entry>::Key, T>;

/// A read-only view of one version: its manifest, and the index tables that have been read so far.
#[derive(Debug)]
pub struct Snapshot {
    pub store: Arc<Store>,
    pub manifest: Manifest,
    videos: OnceCell<IndexTable<Video>>,
    segments: OnceCell<IndexTable<Segment>>,
    models: OnceCell<IndexTable<Model>>,
    runs: OnceCell<IndexTable<Run>>,
    /// Each column's sidecars, and its corrections: users' masks that replace computed ones.
    sidecars: BTreeMap<String, [OnceCell<IndexTable<Sidecar>>; 2]>,
}

impl Snapshot {
    pub fn new(store: Arc<Store>, manifest: Manifest) -> Arc<Self> {
        let sidecars = manifest.columns.keys().map(|name| (name.clone(), Default::default())).collect();
        Arc::new(Self {
            store,
            manifest,
            videos: OnceCell::new(),
            segments: OnceCell::new(),
            models: OnceCell::new(),
            runs: OnceCell::new(),
            sidecars,
        })
    }

    /// The newest version, which is version 0 if there is no lake yet.
    pub async fn latest(store: Arc<Store>) -> Result<Arc<Self>> {
        let manifest = versions::latest(&store).await?;
        if manifest.version > 0 {
            // The id is set already if this store has been read before.
            let _ = store.lake_id.set(manifest.lake_id.clone());
        }
        Ok(Self::new(store, manifest))
    }

    /// Time travel: an earlier version, or this one. The result keeps this snapshot's `floor`, the oldest version that
    /// garbage collection has kept, since that says which files still exist.
    pub async fn at(&self, version: i64) -> Result<Arc<Self>> {
        self.check_exists()?;
        self.manifest.check_kept(version)?;
        let then = Manifest::existing(&self.store, version).await?;
        Ok(Self::new(self.store.clone(), Manifest { floor: self.manifest.floor, ..then }))
    }

    /// Filters `sidecars`, which were made in version `then`, to those whose segments are unchanged in this version.
    pub async fn still_fitting<'a>(
        &self,
        then: &Self,
        sidecars: impl IntoIterator<Item = &'a Sidecar>,
    ) -> Result<Vec<Sidecar>> {
        let before = then.segments().await?;
        let now = self.segments().await?;
        let fits = |place: SegmentKey| now.get(&place).zip(before.get(&place)).is_some_and(|(a, b)| a.id == b.id);
        Ok(sidecars.into_iter().filter(|sidecar| fits(sidecar.key())).cloned().collect())
    }

    /// Fails if nothing has been committed at the store's location.
    pub fn check_exists(&self) -> Result<()> {
        ensure!(
            self.manifest.version > 0,
            "there is no lake at {}: `framelake ingest` creates one, and --lake names another",
            self.store.location()
        );
        Ok(())
    }

    /// The table in `cell`, which is read from `parts` on first use.
    async fn table<'a, T: Entry>(
        &self,
        cell: &'a OnceCell<IndexTable<T>>,
        parts: &[FileRef],
    ) -> Result<&'a IndexTable<T>> {
        cell.get_or_try_init(|| index::read(&self.store, parts)).await
    }

    pub async fn videos(&self) -> Result<&BTreeMap<String, Video>> {
        self.table(&self.videos, &self.manifest.videos).await
    }

    /// The video with this name, or an error that suggests a similar name.
    pub async fn video(&self, name: &str) -> Result<&Video> {
        let version = self.manifest.version;
        let videos = self.videos().await?;
        let hint = || suggestion(name, videos.keys());
        videos.get(name).with_context(|| format!("version {version} of the lake has no video '{name}'{}", hint()))
    }

    pub async fn segments(&self) -> Result<&BTreeMap<SegmentKey, Segment>> {
        self.table(&self.segments, &self.manifest.segments).await
    }

    /// Every version of every model.
    pub async fn models(&self) -> Result<&BTreeMap<(String, i64), Model>> {
        self.table(&self.models, &self.manifest.models).await
    }

    /// The newest version of each model, by name.
    pub async fn current_models(&self) -> Result<BTreeMap<String, Model>> {
        let mut current = BTreeMap::new();
        for model in self.models().await?.values() {
            current.insert(model.name.clone(), model.clone());
        }
        Ok(current)
    }

    /// The finished executions of the `label` command, by the version that each committed.
    pub async fn runs(&self) -> Result<&BTreeMap<i64, Run>> {
        self.table(&self.runs, &self.manifest.runs).await
    }

    /// The tombstones of removed videos, by origin. This table is read anew on each call.
    pub async fn removed(&self) -> Result<BTreeMap<String, Tombstone>> {
        index::read(&self.store, &self.manifest.removed).await
    }

    /// The label column with this name, or an error that lists the lake's columns.
    pub fn column(&self, name: &str) -> Result<&Column> {
        self.manifest.columns.get(name).with_context(|| match self.manifest.columns.keys().join(", ") {
            names if names.is_empty() => {
                format!("the lake has no column '{name}' yet: make it with `framelake label` or `framelake import`")
            }
            names => format!(
                "the lake has no column '{name}'; it has: {names}{}",
                suggestion(name, self.manifest.columns.keys())
            ),
        })
    }

    /// The files with a column's values, by segment.
    pub async fn sidecars(&self, column: &str) -> Result<&BTreeMap<SegmentKey, Sidecar>> {
        let parts = &self.column(column)?.sidecars;
        self.table(&self.sidecars[column][0], parts).await
    }

    /// The files with a column's corrected masks, by segment.
    pub async fn corrections(&self, column: &str) -> Result<&BTreeMap<SegmentKey, Sidecar>> {
        let parts = &self.column(column)?.corrections;
        self.table(&self.sidecars[column][1], parts).await
    }
}
