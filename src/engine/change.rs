//! Decides what a label may do to its column, and what it commits when other runs (commands that write to the lake)
//! have committed meanwhile.
//!
//! A label computes a column from a definition: an expression and its models. The values of each segment (a file of
//! consecutive frames of one video) lie in a sidecar file, whose key hashes all their inputs. Corrections are labels
//! that a user has put in place of computed ones.

use super::plan;
use anyhow::{Context, Result, bail, ensure};
use framelake_lake::entries::Sidecar;
use framelake_lake::{Column, Definition, Entry, Manifest, Snapshot};
use std::collections::HashMap;

/// Refuses a change that would lose source data or mix definitions, and returns true if the label replaces the column's
/// definition.
pub fn check(manifest: &Manifest, name: &str, predicate: Option<&str>, definition: &Definition) -> Result<bool> {
    let reads_itself = definition.inputs.iter().any(|input| manifest.lineage(input).contains_key(name));
    ensure!(!reads_itself, "the column '{name}' would be computed from itself: name a new column");
    let Some(existing) = manifest.columns.get(name) else { return Ok(false) };
    let existing = existing
        .definition_hash()
        .with_context(|| format!("the column '{name}' was imported, and is never recomputed: name a new column"))?;
    let replaces = existing != definition.hash;
    ensure!(
        !replaces || predicate.is_none(),
        "the column '{name}' was made with another expression or model, and a column never mixes two: name a new column, or leave out --where"
    );
    Ok(replaces)
}

/// The column to commit on top of `latest`, for a run that began at `started`. The column keeps the corrections in
/// `latest`, and also the sidecars if the definition is the same.
pub fn continue_column(started: &Manifest, latest: &Manifest, name: &str, ours: &Column) -> Result<Column> {
    let [before, now] = [started, latest].map(|manifest| manifest.columns.get(name));
    let corrections = now.map(|now| now.corrections.clone()).unwrap_or_default();
    match now {
        Some(now) if now.definition_hash() == ours.definition_hash() => {
            Ok(Column { sidecars: now.sidecars.clone(), corrections, ..ours.clone() })
        }
        Some(now) if !corrections.is_empty() && ours.data_type()? != now.data_type()? => {
            bail!("the column '{name}' has corrections, which would be lost: name a new column")
        }
        _ if now.map(Column::definition_hash) == before.map(Column::definition_hash) => {
            Ok(Column { corrections, ..ours.clone() })
        }
        _ => bail!(
            "another run changed the definition of '{name}' meanwhile. To replace it, run this again: finished work is kept"
        ),
    }
}

/// The column and the sidecars to add to it, for a run that began at `started` and commits on top of `latest`.
pub async fn rebase(
    started: &Snapshot,
    latest: &Snapshot,
    name: &str,
    ours: &Column,
    sidecars: &[Sidecar],
) -> Result<(Column, Vec<Sidecar>)> {
    let mut column = continue_column(&started.manifest, &latest.manifest, name, ours)?;
    let mut sidecars = latest.still_fitting(started, sidecars).await?;
    if column.sidecars.is_empty() {
        return Ok((column, sidecars));
    }
    // A run that finished first may have read newer inputs. And the same values in another file would
    // make whatever is computed from them look outdated.
    let present = latest.sidecars(name).await?;
    // With no commit meanwhile, our own keys are the current ones.
    let keys = match &ours.definition {
        Some(definition) if latest.manifest.version != started.manifest.version => {
            plan::keys(latest, definition).await?
        }
        _ => HashMap::new(),
    };
    let keeps_old = |old: &Sidecar, new: &Sidecar| {
        if old.key == new.key { old.failed == 0 } else { old.key.as_ref() == keys.get(&old.key()) }
    };
    sidecars.retain(|new| !present.get(&new.key()).is_some_and(|old| keeps_old(old, new)));
    // Rows that newer ones replace would stay in the index, and keep their files from `gc`.
    let rows: i64 = column.sidecars.iter().map(|part| part.rows).sum();
    let mut all = present.clone();
    all.extend(sidecars.iter().map(|sidecar| (sidecar.key(), sidecar.clone())));
    if rows as usize + sidecars.len() > all.len() * 3 / 2 {
        column.sidecars.clear();
        return Ok((column, all.into_values().collect()));
    }
    Ok((column, sidecars))
}
