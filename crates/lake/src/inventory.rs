//! Every file that a range of versions lists.

use super::entries::{Model, Removed, Run, Segment, Sidecar, Video};
use super::{Entry, FileRef, Manifest, Store, StoreFailure, index, versions};
use anyhow::{Result, anyhow};
use futures::StreamExt;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub struct Listed {
    pub file: FileRef,
    /// What it holds, in the user's terms. Of a file with several uses, the first that was met.
    pub holds: String,
    /// The newest version that lists it.
    pub version: i64,
}

#[derive(Default)]
pub struct Inventory {
    /// By path.
    pub files: BTreeMap<String, Listed>,
    /// Manifests that are missing or damaged.
    pub broken_manifests: Vec<anyhow::Error>,
    /// The parts of the index that are missing or damaged, so that what they list is unknown.
    pub broken_parts: Vec<anyhow::Error>,
}

type Uses = Vec<(FileRef, String)>;

impl Inventory {
    /// Each part of the index is read once, however many versions share it.
    pub async fn of(store: &Store, versions: RangeInclusive<i64>) -> Result<Self> {
        let mut inventory = Self { broken_manifests: gaps(store, *versions.start()).await?, ..Self::default() };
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

    async fn add_version(&mut self, store: &Store, manifest: &Manifest) -> Result<()> {
        let version = manifest.version;
        self.add_table(store, version, &manifest.videos, |_: Video| vec![]).await?;
        self.add_table(store, version, &manifest.runs, |_: Run| vec![]).await?;
        self.add_table(store, version, &manifest.removed, |_: Removed| vec![]).await?;
        let frames = |segment: Segment| {
            let place = format!("'{}' from frame {}", segment.video, segment.first_frame);
            vec![(segment.pixels, format!("pixels of {place}")), (segment.stamps, format!("stamps of {place}"))]
        };
        self.add_table(store, version, &manifest.segments, frames).await?;
        let model = |model: Model| {
            let holds = format!("the model '{}', version {}", model.name, model.version);
            let files =
                model.weights.into_iter().map(|weights| weights.file).chain([model.graph]).chain(model.training);
            files.map(|file| (file, holds.clone())).collect()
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

    async fn add_table<T: Entry>(
        &mut self,
        store: &Store,
        version: i64,
        parts: &[FileRef],
        uses: impl Fn(T) -> Uses,
    ) -> Result<()> {
        for part in parts {
            if self.files.contains_key(&part.path) {
                continue;
            }
            let mut found = vec![(part.clone(), "a part of the index".to_string())];
            match index::read_part(store, part).await {
                Ok(rows) => found.extend(rows.into_iter().flat_map(&uses)),
                Err(error) if error.is::<StoreFailure>() => return Err(error),
                Err(error) => self.broken_parts.push(error),
            }
            for (file, holds) in found {
                self.files.entry(file.path.clone()).or_insert(Listed { file, holds, version });
            }
        }
        Ok(())
    }
}

/// The manifests that are missing before version `first`. Later ones are missed when they are read.
async fn gaps(store: &Store, first: i64) -> Result<Vec<anyhow::Error>> {
    let present = versions::present(store).await?;
    let missing = (1..first).filter(|version| !present.contains(version));
    Ok(missing.map(|version| anyhow!("{} is missing from the lake", Manifest::path(version))).collect())
}
