//! Garbage collection, like Delta's VACUUM: deletes the files that no kept version lists and no running job needs.
//!
//! A collection first commits a floor, which is the oldest kept version. From then on no run that started below the
//! floor can commit, and no version below it can be restored. So a file in a folder below the floor that no version
//! from the floor on lists will never be listed again.
//!
//! A run is one command's work on the lake. It writes into a folder that is named after the version that it started
//! from, and renews a lease file while it lives.

use super::draft::Draft;
use super::inventory::Inventory;
use super::manifest::Manifest;
use super::snapshot::Snapshot;
use super::writer::Writer;
use super::{lease, reserve, run_name};
use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use object_store::ObjectMeta;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

/// The retention policy: what a collection must keep.
pub struct Policy {
    /// Every version that was the newest within this time is kept.
    pub keep: Duration,
    /// The cache's entries that stay whatever their age.
    pub cache_keys: HashSet<String>,
}

/// The files that a collection deletes, and the floor that allows it.
pub struct Garbage {
    /// The oldest version that is kept.
    pub floor: i64,
    /// The id of a run that keeps the floor lower than the policy would.
    pub held_by: Option<String>,
    pub files: Vec<ObjectMeta>,
}

/// The moment that lies `time` before now, or the earliest one that can be represented.
fn ago(time: Duration) -> DateTime<Utc> {
    let then = TimeDelta::from_std(time).ok().and_then(|time| Utc::now().checked_sub_signed(time));
    then.unwrap_or(DateTime::<Utc>::MIN_UTC)
}

/// What [`collect`] would delete, as a dry run.
pub async fn find(snapshot: &Snapshot, policy: &Policy) -> Result<Garbage> {
    snapshot.check_exists()?;
    // A later format may list files in fields that this one does not know.
    snapshot.manifest.check_writable()?;
    let store = &snapshot.store;
    let mut floor = snapshot.manifest.oldest_kept();
    let cutoff = ago(policy.keep);
    let mut later = std::pin::pin!(Manifest::each(store, floor + 1..=snapshot.manifest.version));
    while let Some(manifest) = later.try_next().await?.filter(|manifest| manifest.time <= cutoff) {
        floor = manifest.version;
    }

    let leases = store.list_all(lease::FOLDER).await?.into_iter();
    let (live, mut files): (Vec<_>, Vec<_>) = leases.partition(|lease| lease.last_modified > ago(lease::LIFETIME));
    let runs = live.iter().filter_map(|lease| run_name::parse(lease.location.as_ref()));
    let held = runs.filter(|&(started_from, _)| started_from < floor).min();
    // A run on a lake that did not exist yet started from 0, which is below any floor.
    floor = held.map_or(floor, |(started_from, _)| started_from.max(snapshot.manifest.floor));

    let unreferenced = unreferenced(snapshot, floor).await?;
    if unreferenced.is_empty() {
        // Versions are not given up for nothing.
        floor = snapshot.manifest.floor;
    }
    files.extend(unreferenced);
    let is_unused = |file: &ObjectMeta| {
        let key = file.location.as_ref().split('/').nth(1);
        file.last_modified <= cutoff && key.is_none_or(|key| !policy.cache_keys.contains(key))
    };
    files.extend(store.list_all("cache").await?.into_iter().filter(is_unused));
    Ok(Garbage { floor, held_by: held.map(|(_, run_id)| run_id.into()), files })
}

/// The files in folders below `floor` that no version from `floor` on lists.
async fn unreferenced(snapshot: &Snapshot, floor: i64) -> Result<Vec<ObjectMeta>> {
    let inventory = Inventory::of(&snapshot.store, floor.max(1)..=snapshot.manifest.version).await?;
    if let Some(error) = inventory.broken_manifests.into_iter().chain(inventory.broken_parts).next() {
        return Err(error.context("nothing is deleted, since it is not known which files the lake needs"));
    }
    let mut files = snapshot.store.list_all("data").await?;
    files.retain(|file| {
        let path = file.location.as_ref();
        run_name::parse(path).is_some_and(|(started_from, _)| started_from < floor)
            && !inventory.files.contains_key(path)
    });
    Ok(files)
}

/// Deletes the files that `policy` does not keep, and returns them.
pub async fn collect(snapshot: Arc<Snapshot>, policy: &Policy) -> Result<Garbage> {
    let mut garbage = find(&snapshot, policy).await?;
    let floor = garbage.floor;
    let is_data = |file: &ObjectMeta| file.location.as_ref().starts_with("data/");
    let has_data = garbage.files.iter().any(is_data);
    garbage.files.retain(|file| !is_data(file));
    // The cache needs no commit, and makes room for one.
    delete(&snapshot, &garbage.files).await?;
    if has_data {
        let draft = async |latest: &Snapshot| {
            let change = format!("gc: keep versions from {floor}");
            Ok(Draft { change, floor: (floor > latest.manifest.floor).then_some(floor), ..Draft::default() })
        };
        let raised =
            reserve::retry_if_disk_full(&snapshot.store, async || Writer::change(&snapshot, "gc", draft).await).await?;
        // Until the floor stood, a restore could still list old files again, so they are looked for anew.
        let data = unreferenced(&raised, floor).await?;
        delete(&snapshot, &data).await?;
        garbage.files.extend(data);
        reserve::ensure_exists(&snapshot.store, raised.manifest.to_bytes()?.len()).await;
    }
    Ok(garbage)
}

/// Deletes the files, and the local folders that this leaves empty.
async fn delete(snapshot: &Snapshot, files: &[ObjectMeta]) -> Result<()> {
    let paths: Vec<String> = files.iter().map(|file| file.location.to_string()).collect();
    snapshot.store.delete(&paths).await?;
    paths.iter().for_each(|path| snapshot.store.remove_emptied_folders(path));
    Ok(())
}
