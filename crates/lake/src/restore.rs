//! Brings columns, models and videos back from an earlier version, as a new version. It removes nothing else.

use super::cells::mask;
use super::entries::{self, Model, Sidecar};
use super::{Column, Draft, Snapshot, Writer, facts};
use anyhow::{Context, Result, ensure};
use framelake_analysis::words::listing;
use itertools::{Itertools, chain};
use std::collections::BTreeSet;
use std::sync::Arc;

pub enum Wanted {
    /// Columns with their definitions and values, and models, which become the newest again.
    Labels { columns: BTreeSet<String>, models: BTreeSet<String> },
    /// Removed videos, with their values in every column whose definition is still the same.
    Videos(BTreeSet<String>),
}

pub async fn restore(snapshot: &Arc<Snapshot>, version: i64, wanted: &Wanted) -> Result<Arc<Snapshot>> {
    let then = snapshot.at(version).await?;
    let draft = async |latest: &Snapshot| {
        // A `gc` may have overtaken it.
        latest.manifest.check_kept(version)?;
        let mut draft = Draft::default();
        let names = match wanted {
            Wanted::Labels { columns, models } => {
                for name in columns {
                    column(&then, latest, name, &mut draft).await?;
                }
                for name in models {
                    draft.models.extend(model(&then, latest, name).await?);
                }
                listing(chain(columns.iter().cloned(), models.iter().map(|name| format!("the model {name}"))))
            }
            Wanted::Videos(names) => {
                videos(&then, latest, names, &mut draft).await?;
                format!("the video(s) {}", listing(names))
            }
        };
        Ok(Draft { change: format!("restore {names} from version {version}"), ..draft })
    };
    Writer::change(snapshot, "restore", draft).await
}

/// Corrections are a person's work, so those that the column has now stay.
async fn column(then: &Snapshot, latest: &Snapshot, name: &str, draft: &mut Draft) -> Result<()> {
    let absent = || {
        format!(
            "version {} of the lake has no column '{name}': `framelake history` shows which made it",
            then.manifest.version
        )
    };
    let old = then.manifest.columns.get(name).with_context(absent)?;
    let corrections = match latest.manifest.columns.get(name) {
        Some(now) => now.corrections.clone(),
        None => {
            draft
                .corrections
                .push((name.into(), latest.still_fitting(then, then.corrections(name).await?.values()).await?));
            vec![]
        }
    };
    ensure!(
        corrections.is_empty() || old.data_type()? == mask::data_type(),
        "the column '{name}' has corrected masks, which would be lost: `framelake correct --undo` removes them"
    );
    let sidecars = latest.still_fitting(then, then.sidecars(name).await?.values()).await?;
    draft.columns.push((name.into(), Column { sidecars: vec![], corrections, ..old.clone() }, sidecars));
    Ok(())
}

/// None if it is the newest already.
async fn model(then: &Snapshot, latest: &Snapshot, name: &str) -> Result<Option<Model>> {
    let (old, now) = (then.current_models().await?.remove(name), latest.current_models().await?.remove(name));
    let old = old.with_context(|| format!("version {} of the lake has no model '{name}'", then.manifest.version))?;
    let version = now.as_ref().map_or(1, |now| now.version + 1);
    Ok(now.is_none_or(|now| now.hash != old.hash).then(|| Model { version, added_at: entries::now(), ..old }))
}

async fn videos(then: &Snapshot, latest: &Snapshot, names: &BTreeSet<String>, draft: &mut Draft) -> Result<()> {
    let present = latest.videos().await?;
    for name in names {
        ensure!(!present.contains_key(name), "the lake has a video '{name}': remove it first");
        draft.videos.push(then.video(name).await?.clone());
    }
    draft.facts = Some(facts::types(present.values().chain(&draft.videos), &mut vec![]));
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
        if !corrections.is_empty() && now.data_type()? == mask::data_type() {
            let all = latest.corrections(name).await?.values().chain(corrections);
            draft.corrections.push((name.clone(), all.cloned().collect()));
        }
    }
    Ok(())
}
