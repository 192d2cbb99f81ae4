//! Collects every file that a range of versions refers to, for `gc` and `verify`.
//!
//! A version's manifest names the parts of its index: Parquet files whose rows name all other files.

use super::entries::{Entry, Model, Run, Segment, Sidecar, Tombstone, Video};
use super::manifest::Manifest;
use super::store::{FileRef, Store, StoreFailure};
use super::{index, versions};
use anyhow::{Result, anyhow};
use futures::StreamExt;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A file that at least one version refers to.
pub struct ReferencedFile {
    pub file: FileRef,
    /// What the file holds, in the user's terms. Of several uses, this is the first that was met.
    pub description: String,
    /// The newest version that lists the file.
    pub version: i64,
}

/// The files of a range of versions, and the damage that was met while listing them.
#[derive(Default)]
pub struct Inventory {
    /// The files, by their paths.
    pub files: BTreeMap<String, ReferencedFile>,
    /// Manifests that are missing or damaged.
    pub broken_manifests: Vec<anyhow::Error>,
    /// The parts of the index that are missing or damaged, so that what they list is unknown.
    pub broken_parts: Vec<anyhow::Error>,
}

/// The files that one index row refers to, each with a description of what it holds.
type DescribedFiles = Vec<(FileRef, String)>;

impl Inventory {
    /// Lists the files of `versions`. Each part of the index is read once, however many versions share it.
    pub async fn of(store: &Store, versions: RangeInclusive<i64>) -> Result<Self> {
        let broken_manifests = missing_manifests(store, *versions.start()).await?;
        let mut inventory = Self { broken_manifests, ..Self::default() };
        let mut manifests = std::pin::pin!(Manifest::each(store, versions.rev()));
        while let Some(manifest) = manifests.next().await {
            match manifest {
                Ok(manifest) => inventory.add_version(store, &manifest).await?,
                Err(error) if error.is::<StoreFailure>() => return Err(error),
                Err(error) => inventory.broken_manifests.push(error),
            }
        }
        Ok(inventory)
    }

    /// Adds the files of every index table in a manifest.
    async fn add_version(&mut self, store: &Store, manifest: &Manifest) -> Result<()> {
        let version = manifest.version;
        self.add_table(store, version, &manifest.videos, |_: Video| vec![]).await?;
        self.add_table(store, version, &manifest.runs, |_: Run| vec![]).await?;
        self.add_table(store, version, &manifest.removed, |_: Tombstone| vec![]).await?;
        let frames = |segment: Segment| {
            let place = format!("'{}' from frame {}", segment.video, segment.first_frame);
            vec![(segment.pixels, format!("pixels of {place}")), (segment.stamps, format!("stamps of {place}"))]
        };
        self.add_table(store, version, &manifest.segments, frames).await?;
        let model = |model: Model| {
            let description = format!("the model '{}', version {}", model.name, model.version);
            let files =
                model.weights.into_iter().map(|weights| weights.file).chain([model.graph]).chain(model.training);
            files.map(|file| (file, description.clone())).collect()
        };
        self.add_table(store, version, &manifest.models, model).await?;
        for (name, column) in &manifest.columns {
            for (kind, parts) in [("values", &column.sidecars), ("corrections", &column.corrections)] {
                let values = |row: Sidecar| vec![(row.file, format!("{kind} of the column '{name}'"))];
                self.add_table(store, version, parts, values).await?;
            }
        }
        Ok(())
    }

    /// Adds the parts of one table that are not known yet, and the files that `files_of` finds in their rows.
    async fn add_table<T: Entry>(
        &mut self,
        store: &Store,
        version: i64,
        parts: &[FileRef],
        files_of: impl Fn(T) -> DescribedFiles,
    ) -> Result<()> {
        for part in parts {
            if self.files.contains_key(&part.path) {
                continue;
            }
            let mut found = vec![(part.clone(), "a part of the index".to_string())];
            match index::read_part(store, part).await {
                Ok(rows) => found.extend(rows.into_iter().flat_map(&files_of)),
                Err(error) if error.is::<StoreFailure>() => return Err(error),
                Err(error) => self.broken_parts.push(error),
            }
            for (file, description) in found {
                self.files.entry(file.path.clone()).or_insert(ReferencedFile { file, description, version });
            }
        }
        Ok(())
    }
}

/// An error for each manifest that is missing before version `first`. A later one that is missing is noticed when it is
/// read.
async fn missing_manifests(store: &Store, first: i64) -> Result<Vec<anyhow::Error>> {
    let present = versions::present(store).await?;
    let missing = (1..first).filter(|version| !present.contains(version));
    Ok(missing.map(|version| anyhow!("{} is missing from the lake", Manifest::path(version))).collect())
}
