//! Finds the newest version, and notices when manifests are lost.
//!
//! Each commit leaves a copy of its manifest in `commits/`. Without it, a lake that has lost its newest manifests would
//! look like a whole, older one.

use super::manifest::Manifest;
use super::store::Store;
use super::{lease, run_name};
use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use framelake_analysis::messages::{describe, listing};
use object_store::ObjectMeta;
use std::collections::BTreeSet;

const COPIES: &str = "commits";
/// Copies are kept in folders of this many, so that the newest is found without listing all.
const COPIES_PER_FOLDER: i64 = 100;
/// The advice in messages about lost manifests.
const REPAIR_ADVICE: &str = "`framelake verify --repair` brings back those that have a copy, and a backup the others";

fn folder_of_copy(version: i64) -> String {
    format!("{COPIES}/{:012}", version - version % COPIES_PER_FOLDER)
}

fn path_of_copy(version: i64) -> String {
    format!("{}/{version:012}.json", folder_of_copy(version))
}

/// The versions in the names of these manifests, or of these copies.
fn version_numbers(files: &[ObjectMeta]) -> BTreeSet<i64> {
    files.iter().filter_map(|file| file.location.filename()?.strip_suffix(".json")?.parse().ok()).collect()
}

/// Stores the copy of a committed manifest. A failure is only a warning, since the commit has landed and must not seem
/// otherwise.
pub(super) async fn write_copy(store: &Store, version: i64, manifest: Bytes) {
    if let Err(error) = store.create(&path_of_copy(version), manifest).await {
        tracing::warn!("version {version} is committed, but its manifest has no copy: {}", describe(&error));
    }
}

/// The newest version's manifest, which is the empty version 0 if there is no lake yet.
pub(super) async fn latest(store: &Store) -> Result<Manifest> {
    let folders = store.list(COPIES).await?.common_prefixes;
    let first: i64 = folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).max().unwrap_or(0);
    let folder = folder_of_copy(first);
    let before = Manifest::path((first - 1).max(0));
    let (copies, manifests) = futures::try_join!(store.list_all(&folder), store.list_after("manifests", &before))?;
    let manifests = version_numbers(&manifests);
    let Some(newest) = version_numbers(&copies).last().max(manifests.last()).copied() else {
        return Ok(Manifest::empty());
    };
    let lost = || {
        let path = Manifest::path(newest);
        format!("the lake {} has lost its newest version, since {path} is missing: {REPAIR_ADVICE}", store.location())
    };
    let manifest = Manifest::read(store, newest).await?.with_context(lost)?;

    // A listing may miss a manifest that was created while it ran.
    let mut missing = Vec::new();
    for version in (first.max(1)..newest).filter(|version| !manifests.contains(version)).take(6) {
        let path = Manifest::path(version);
        if store.get(&path).await?.is_none() {
            missing.push(path);
        }
    }
    // The lake's id is known from the second reading on, and one warning is enough.
    if !missing.is_empty() && !store.lake_id.initialized() {
        tracing::warn!(
            "the newest version is whole, but earlier manifests are lost: {}. {REPAIR_ADVICE}",
            listing(missing)
        );
    }
    if copies.is_empty() && !store.lake_id.initialized() {
        detect_lost_commit(store, newest).await?.iter().for_each(|sign| tracing::warn!("{sign}"));
    }
    Ok(manifest)
}

/// An error if a version after `newest` seems to be lost. Where the newest manifest has no copy, a later commit shows
/// only by the data folder of the writer that made it: a writer that started from this version or a later one, wrote
/// its part of the index, and ended.
pub(super) async fn detect_lost_commit(store: &Store, newest: i64) -> Result<Option<anyhow::Error>> {
    if store.get(&path_of_copy(newest)).await?.is_some() {
        return Ok(None);
    }
    for folder in store.list("data").await?.common_prefixes {
        let Some(name) =
            folder.filename().filter(|_| run_name::parse(folder.as_ref()).is_some_and(|run| run.0 >= newest))
        else {
            continue;
        };
        if !store.list_all(&format!("{folder}/index")).await?.is_empty()
            && store.get(&format!("{}/{name}", lease::FOLDER)).await?.is_none()
            && store.get(&Manifest::path(newest + 1)).await?.is_none()
        {
            let path = Manifest::path(newest + 1);
            return Ok(Some(anyhow!(
                "{path} seems to be lost, since {folder} holds a later commit's files: take it from a backup"
            )));
        }
    }
    Ok(None)
}

/// The versions that have a manifest.
pub(super) async fn present(store: &Store) -> Result<BTreeSet<i64>> {
    Ok(version_numbers(&store.list_all("manifests").await?))
}

/// Puts each lost or damaged manifest back from its copy, and returns their versions.
pub async fn repair(store: &Store) -> Result<Vec<i64>> {
    let mut repaired = Vec::new();
    for version in version_numbers(&store.list_all(COPIES).await?) {
        let path = Manifest::path(version);
        let is_valid = |bytes: &Bytes| Manifest::parse(bytes, version, store).is_ok();
        if store.get(&path).await?.is_some_and(|manifest| is_valid(&manifest)) {
            continue;
        }
        if let Some(copy) = store.get(&path_of_copy(version)).await?.filter(is_valid) {
            store.replace(&path, copy).await?;
            repaired.push(version);
        }
    }
    Ok(repaired)
}

impl Store {
    /// Fails unless this lake has the id `lake_id`, which came with a query plan from another process.
    pub async fn expect_lake(&self, lake_id: &str) -> Result<()> {
        let advice = "give both the same --lake, or restart the server if that lake was made anew";
        let mismatch = || format!("this server's lake, {}, is not the client's: {advice}", self.location());
        let read = || async {
            let latest = latest(self).await?;
            (latest.version > 0).then_some(latest.lake_id).with_context(mismatch)
        };
        ensure!(self.lake_id.get_or_try_init(read).await? == lake_id, mismatch());
        Ok(())
    }
}
