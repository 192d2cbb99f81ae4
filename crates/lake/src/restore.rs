//! Brings columns, models and videos back from an earlier version, as a new version. A restore removes nothing else.
//!
//! A segment is a chunk of consecutive frames of one video. A sidecar is the file with one column's values for one
//! segment. Corrections are users' labels that replace computed ones. `then` is the version that is restored from, and
//! `latest` the newest.

use super::corrections;
use super::draft::Draft;
use super::entries::{self, Entry, Model, Sidecar};
use super::manifest::Column;
use super::metadata;
use super::snapshot::Snapshot;
use super::writer::Writer;
use anyhow::{Context, Result, ensure};
use framelake_analysis::messages::listing;
use itertools::{Itertools, chain};
use std::collections::BTreeSet;
use std::sync::Arc;

/// What to restore.
pub enum RestoreTarget {
    /// Columns with their definitions and values, and models, which become the newest again.
    Labels { columns: BTreeSet<String>, models: BTreeSet<String> },
    /// Removed videos, with their values in every column whose definition is still the same.
    Videos(BTreeSet<String>),
}

/// Commits a version in which `wanted` is as it was in `version`.
pub async fn restore(snapshot: &Arc<Snapshot>, version: i64, wanted: &RestoreTarget) -> Result<Arc<Snapshot>> {
    let then = snapshot.at(version).await?;
    let draft = async |writer: &Writer, latest: &Snapshot| {
        // A `gc` may have collected the version since the restore began.
        latest.manifest.check_kept(version)?;
        let mut draft = Draft::default();
        let names = match wanted {
            RestoreTarget::Labels { columns, models } => {
                for name in columns {
                    restore_column(writer, &then, latest, name, &mut draft).await?;
                }
                for name in models {
                    draft.models.extend(restore_model(&then, latest, name).await?);
                }
                listing(chain(columns.iter().cloned(), models.iter().map(|name| format!("the model {name}"))))
            }
            RestoreTarget::Videos(names) => {
                restore_videos(&then, latest, names, &mut draft).await?;
                format!("the video(s) {}", listing(names))
            }
        };
        Ok(Draft { change: format!("restore {names} from version {version}"), ..draft })
    };
    let work = async |writer: &Writer| {
        writer.commit(snapshot.clone(), async |latest: &Snapshot| draft(writer, latest).await).await
    };
    Writer::run(snapshot, "restore", work).await
}

/// Adds to `draft` the column `name` as it was in `then`, for the segments that `latest` still has.
async fn restore_column(
    writer: &Writer,
    then: &Snapshot,
    latest: &Snapshot,
    name: &str,
    draft: &mut Draft,
) -> Result<()> {
    let absent = || {
        format!(
            "version {} of the lake has no column '{name}': `framelake history` shows which made it",
            then.manifest.version
        )
    };
    let old = then.manifest.columns.get(name).with_context(absent)?;
    let corrections = latest.manifest.columns.get(name).map(|now| now.corrections.clone()).unwrap_or_default();
    ensure!(
        corrections.is_empty() || old.data_type()? == latest.column(name)?.data_type()?,
        "the column '{name}' has corrections, which would be lost: `framelake correct --undo` removes them"
    );
    let merged = all_corrections(writer, then, latest, name).await?;
    draft.corrections.push((name.into(), merged));
    let sidecars = latest.still_fitting(then, then.sidecars(name).await?.values()).await?;
    draft.columns.push((name.into(), Column { sidecars: vec![], corrections, ..old.clone() }, sidecars));
    Ok(())
}

/// Merges a column's corrections from both versions. They are a person's work, so where both have one for a frame, the
/// one in `latest` stays.
async fn all_corrections(writer: &Writer, then: &Snapshot, latest: &Snapshot, name: &str) -> Result<Vec<Sidecar>> {
    let mut all = match latest.manifest.columns.contains_key(name) {
        true => latest.corrections(name).await?.clone(),
        false => Default::default(),
    };
    for old in latest.still_fitting(then, then.corrections(name).await?.values()).await? {
        let both = match all.remove(&old.key()) {
            Some(new) if new.file != old.file => merge_corrections(writer, new, &old).await?,
            _ => old,
        };
        all.insert(both.key(), both);
    }
    Ok(all.into_values().collect())
}

/// Merges two sidecars of corrections for one segment. `below` fills only the frames that `above` leaves NULL.
async fn merge_corrections(writer: &Writer, above: Sidecar, below: &Sidecar) -> Result<Sidecar> {
    let upper = corrections::read(writer.store(), &above.file).await?;
    let lower = corrections::read(writer.store(), &below.file).await?;
    let both = upper.iter().zip(lower).map(|(upper, lower)| if upper.is_some() { upper.clone() } else { lower });
    let both: Vec<_> = both.collect();
    if both == upper {
        return Ok(above);
    }
    corrections::write(writer, &above.video, above.first_frame, &both).await
}

/// The model `name` from `then` as its next version, or `None` if that model is the newest already.
async fn restore_model(then: &Snapshot, latest: &Snapshot, name: &str) -> Result<Option<Model>> {
    let old = then.current_models().await?.remove(name);
    let now = latest.current_models().await?.remove(name);
    let old = old.with_context(|| format!("version {} of the lake has no model '{name}'", then.manifest.version))?;
    let version = now.as_ref().map_or(1, |now| now.version + 1);
    Ok(now.is_none_or(|now| now.hash != old.hash).then(|| Model { version, added_at: entries::now(), ..old }))
}

/// Adds to `draft` the videos from `then`, with their segments, their corrections and the values that still apply.
async fn restore_videos(then: &Snapshot, latest: &Snapshot, names: &BTreeSet<String>, draft: &mut Draft) -> Result<()> {
    let present = latest.videos().await?;
    for name in names {
        ensure!(!present.contains_key(name), "the lake has a video '{name}': remove it first");
        draft.videos.push(then.video(name).await?.clone());
    }
    draft.metadata = Some(metadata::types(present.values().chain(&draft.videos), &mut vec![]));
    draft.segments = then.segments().await?.values().filter(|row| names.contains(&row.video)).cloned().collect();
    let is_theirs = |sidecar: &&Sidecar| names.contains(&sidecar.video);
    for (name, now) in &latest.manifest.columns {
        let Some(old) = then.manifest.columns.get(name) else { continue };
        let is_same_import = (old.created, &old.arrow_type) == (now.created, &now.arrow_type);
        if old.definition_hash() == now.definition_hash() && (now.definition.is_some() || is_same_import) {
            let sidecars = then.sidecars(name).await?.values().filter(is_theirs).cloned().collect();
            draft.columns.push((name.clone(), now.clone(), sidecars));
        }
        let corrections = then.corrections(name).await?.values().filter(is_theirs).collect_vec();
        if !corrections.is_empty() && now.data_type()? == then.column(name)?.data_type()? {
            let all = latest.corrections(name).await?.values().chain(corrections);
            draft.corrections.push((name.clone(), all.cloned().collect()));
        }
    }
    Ok(())
}
