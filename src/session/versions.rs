//! The lake's versions and files: history, restoring, removing, verifying and garbage collection.
//!
//! Each commit makes a numbered version, which a manifest file defines. A snapshot is one version, opened for reading.

use super::{Result, Session};
use crate::progress::Activity;
use crate::tables::analysis::cache_keys;
use framelake_analysis::messages::describe;
use framelake_lake::gc::{self, Garbage, Policy};
use framelake_lake::restore::{RestoreTarget, restore};
use framelake_lake::verify::{self, Verification};
use framelake_lake::{Manifest, Snapshot, remove, versions};
use futures::TryStreamExt;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// What to take out of the lake.
pub enum Removal {
    Videos(BTreeSet<String>),
    /// The videos for which this predicate over `videos` holds.
    VideosWhere(String),
    Columns(BTreeSet<String>),
    Models(BTreeSet<String>),
}

/// The outcome of a restore.
pub enum Restored {
    /// The lake already was as in that version, so nothing was committed.
    Unchanged,
    Committed(Arc<Snapshot>),
}

/// The check of the versions from `oldest` to the snapshot's.
pub struct Verified {
    pub snapshot: Arc<Snapshot>,
    pub oldest: i64,
    pub verification: Verification,
}

/// The outcome of a garbage collection: the files that it deleted, or would delete.
pub struct Collected {
    /// The oldest version that was kept before the collection.
    pub old_floor: i64,
    pub garbage: Garbage,
}

impl Session {
    /// The newest version, and up to `limit` of the manifests from it backwards.
    pub async fn history(&self, limit: usize) -> Result<(Arc<Snapshot>, Vec<Manifest>)> {
        self.cancellable(async {
            let snapshot = self.open().await?;
            snapshot.check_exists()?;
            let versions = (1..=snapshot.manifest.version).rev().take(limit);
            let manifests = Manifest::each(&snapshot.store, versions).try_collect().await?;
            Ok((snapshot, manifests))
        })
        .await
    }

    /// Commits a version without these videos, columns or models. Their files stay until garbage is collected.
    pub async fn remove(&self, removal: Removal) -> Result<Arc<Snapshot>> {
        self.cancellable(async {
            let snapshot = self.open_to_write(false).await?;
            match removal {
                Removal::Videos(names) => remove::videos(&snapshot, &names).await,
                Removal::VideosWhere(predicate) => {
                    let names = self.embedded_engine(&snapshot).await?.select_videos(Some(&predicate)).await?;
                    remove::videos(&snapshot, &names.into_iter().collect()).await
                }
                Removal::Columns(names) => remove::columns(&snapshot, &names).await,
                Removal::Models(names) => remove::models(&snapshot, &names).await,
            }
        })
        .await
    }

    /// Brings back parts of an earlier version. It logs a warning if a column loses values, or would be relabelled.
    pub async fn restore(&self, version: i64, wanted: &RestoreTarget) -> Result<Restored> {
        self.cancellable(async {
            let before = self.open_to_write(false).await?;
            let after = restore(&before, version, wanted).await?;
            if after.manifest.version == before.manifest.version {
                return Ok(Restored::Unchanged);
            }
            if let RestoreTarget::Labels { columns, .. } = wanted {
                for column in columns {
                    // The version is committed, so a failure to check it must not read as a failure to restore.
                    if let Err(error) = warn_of_surprises(&before, &after, column).await {
                        tracing::warn!("the restored column '{column}' cannot be checked: {}", describe(&error));
                    }
                }
            }
            Ok(Restored::Committed(after))
        })
        .await
    }

    /// Checks files against their hashes: those of all kept versions, or only those of the newest.
    pub async fn verify(&self, only_newest: bool) -> Result<Verified> {
        self.cancellable(async {
            let snapshot = self.open().await?;
            let oldest = if only_newest { snapshot.manifest.version } else { snapshot.manifest.oldest_kept() };
            let progress = self.start_task(Activity::Verify);
            let on_progress = |done, total| {
                progress.set_total(total);
                progress.set_done(done);
            };
            let verification = verify::verify(&snapshot, oldest, on_progress).await?;
            Ok(Verified { snapshot, oldest, verification })
        })
        .await
    }

    /// Brings back lost manifests from their copies, and gives their versions.
    pub async fn repair_manifests(&self) -> Result<Vec<i64>> {
        self.cancellable(async { versions::repair(&*self.store(false)?).await }).await
    }

    /// Drops the damaged values that a label can compute again, and says how many frames each column lost.
    pub async fn drop_damaged(&self, verified: &Verified) -> Result<BTreeMap<String, i64>> {
        self.cancellable(verify::drop_damaged(&verified.snapshot, &verified.verification)).await
    }

    /// Finds the files that no version of the last `keep` needs, and with `delete`, deletes them.
    pub async fn collect_garbage(&self, keep: Duration, delete: bool) -> Result<Collected> {
        self.cancellable(async {
            let snapshot = self.open_to_write(false).await?;
            let policy = Policy { keep, cache_keys: cache_keys(&snapshot).await? };
            let old_floor = snapshot.manifest.oldest_kept();
            let garbage =
                if delete { gc::collect(snapshot, &policy).await? } else { gc::find(&snapshot, &policy).await? };
            Ok(Collected { old_floor, garbage })
        })
        .await
    }
}

/// Warns if a restore has left frames of `column` without the values that they had.
async fn warn_of_lost_values(before: &Snapshot, after: &Snapshot, column: &str) -> anyhow::Result<()> {
    // The column may have been removed, or be restored because it is damaged.
    if let Ok(old) = before.sidecars(column).await {
        let new = after.sidecars(column).await?;
        let left = |place| new.get(place).map_or(0, |sidecar| sidecar.labelled);
        let lost: i64 = old.iter().map(|(place, sidecar)| (sidecar.labelled - left(place)).max(0)).sum();
        if lost > 0 {
            let version = before.manifest.version;
            tracing::warn!(
                "{lost} frames of '{column}' had no value then, and now have none. Version {version} has them"
            );
        }
    }
    Ok(())
}

/// Warns if a restored column was made by an older model, so that the next label would compute it again.
async fn warn_of_newer_models(snapshot: &Snapshot, column: &str) -> anyhow::Result<()> {
    let current = snapshot.current_models().await?;
    for (name, hash) in snapshot.column(column)?.definition.iter().flat_map(|definition| &definition.models) {
        if current.get(name).is_some_and(|model| model.hash != *hash) {
            tracing::warn!(
                "the next label or job will compute '{column}' again with the newest '{name}': to prevent that, restore with --model {name}"
            );
        }
    }
    Ok(())
}

/// Logs what a user may not expect of a column that has just been restored.
async fn warn_of_surprises(before: &Snapshot, after: &Snapshot, column: &str) -> anyhow::Result<()> {
    warn_of_newer_models(after, column).await?;
    warn_of_lost_values(before, after, column).await
}
