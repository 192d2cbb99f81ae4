//! Checks every file that the kept versions list against its hash, and drops damaged values that can be computed again.

use super::draft::{Draft, Removal};
use super::entries::Entry;
use super::inventory::{Inventory, ReferencedFile};
use super::snapshot::Snapshot;
use super::store::StoreFailure;
use super::versions;
use super::writer::Writer;
use anyhow::Result;
use futures::StreamExt;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

/// The outcome of [`verify`].
#[derive(Default)]
pub struct Verification {
    /// The number of files checked.
    pub files: usize,
    /// The total size of the files checked.
    pub bytes: i64,
    /// An error for each file that is missing or damaged.
    pub problems: Vec<anyhow::Error>,
    /// How many of the missing or damaged files the newest version does not list.
    pub only_in_old_versions: usize,
    /// The paths of the missing or damaged files, for [`drop_damaged`].
    damaged: HashSet<String>,
}

/// Checks the versions from `oldest` to the snapshot's. `on_progress` gets the bytes checked so far and their total.
pub async fn verify(snapshot: &Snapshot, oldest: i64, mut on_progress: impl FnMut(u64, u64)) -> Result<Verification> {
    snapshot.check_exists()?;
    let store = &snapshot.store;
    let newest = snapshot.manifest.version;
    let Inventory { files, broken_manifests, .. } = Inventory::of(store, oldest..=newest).await?;
    let bytes = files.values().map(|referenced| referenced.file.size).sum();
    let mut checked_bytes = 0;
    let checks = files.values().map(async |referenced| (store.read(&referenced.file).await.err(), referenced));
    let mut checks = futures::stream::iter(checks).buffered(8);
    let mut failures = Vec::new();
    while let Some((error, referenced)) = checks.next().await {
        checked_bytes += referenced.file.size as u64;
        on_progress(checked_bytes, bytes as u64);
        match error {
            Some(error) if error.is::<StoreFailure>() => return Err(error),
            error => failures.extend(error.map(|error| (error, referenced))),
        }
    }

    // What `gc` has taken meanwhile is not missing.
    let floor = Snapshot::latest(store.clone()).await?.manifest.floor;
    let mut verification =
        Verification { files: files.len(), bytes, problems: broken_manifests, ..Verification::default() };
    verification.problems.extend(versions::detect_lost_commit(store, newest).await?);
    for (error, ReferencedFile { file, description, version }) in
        failures.into_iter().filter(|(_, referenced)| referenced.version >= floor)
    {
        let age = if *version < newest { format!(", last used in version {version}") } else { String::new() };
        verification.problems.push(error.context(format!("{description}{age}")));
        verification.only_in_old_versions += usize::from(*version < newest);
        verification.damaged.insert(file.path.clone());
    }
    Ok(verification)
}

/// Commits a version without the damaged files of computed columns, so that the `label` command can compute them again.
/// Nothing is recomputed here. Each such file is a sidecar: one column's values for one segment, which is a chunk of
/// consecutive frames. Returns how many frames each column lost.
pub async fn drop_damaged(snapshot: &Arc<Snapshot>, verification: &Verification) -> Result<BTreeMap<String, i64>> {
    let mut lost = BTreeMap::new();
    let draft = async |latest: &Snapshot| {
        lost.clear();
        // For each column, the keys of the segments whose sidecars are damaged.
        let mut places = BTreeMap::<String, BTreeSet<_>>::new();
        for (name, _) in latest.manifest.columns.iter().filter(|(_, column)| column.definition.is_some()) {
            for sidecar in latest.sidecars(name).await?.values() {
                if verification.damaged.contains(&sidecar.file.path) {
                    places.entry(name.clone()).or_default().insert(sidecar.key());
                    *lost.entry(name.clone()).or_default() += sidecar.file.rows;
                }
            }
        }
        let removal = (!places.is_empty()).then_some(Removal::Sidecars(places));
        Ok(Draft { change: "drop damaged values".into(), removal, ..Draft::default() })
    };
    Writer::change(snapshot, "repair", draft).await?;
    Ok(lost)
}
