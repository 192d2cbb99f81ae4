//! Takes videos, columns or models out of the next version. Earlier versions keep them until `gc`.

use super::draft::{Draft, Removal};
use super::manifest::Definition;
use super::metadata;
use super::snapshot::Snapshot;
use super::writer::Writer;
use anyhow::{Result, bail, ensure};
use framelake_analysis::messages::{listing, suggestion};
use std::collections::BTreeSet;
use std::collections::HashSet;
use std::sync::Arc;

/// Commits a version without these videos, and without their values in any column.
pub async fn videos(snapshot: &Arc<Snapshot>, names: &BTreeSet<String>) -> Result<Arc<Snapshot>> {
    let draft = async |latest: &Snapshot| {
        for name in names {
            let meant = snapshot.video(name).await?;
            let now = latest.video(name).await?;
            ensure!(meant.content == now.content, "another film took the name '{name}' meanwhile");
        }
        let others = latest.videos().await?.values().filter(|video| !names.contains(&video.video));
        Ok(Draft {
            change: format!("remove the video(s) {}", listing(names)),
            removal: Some(Removal::Videos(names.clone())),
            metadata: Some(metadata::types(others, &mut vec![])),
            ..Draft::default()
        })
    };
    Writer::change(snapshot, "remove", draft).await
}

/// Commits a version without these columns. Fails if a column that stays is computed from one of them.
pub async fn columns(snapshot: &Arc<Snapshot>, names: &BTreeSet<String>) -> Result<Arc<Snapshot>> {
    let draft = async |latest: &Snapshot| {
        for name in names {
            latest.column(name)?;
            check_unused(latest, name, |user, definition| !names.contains(user) && definition.inputs.contains(name))?;
        }
        let change = format!("remove the column(s) {}", listing(names));
        Ok(Draft { change, removal: Some(Removal::Columns(names.clone())), ..Draft::default() })
    };
    Writer::change(snapshot, "remove", draft).await
}

/// Commits a version without these models. Fails if a column is computed from one of them.
pub async fn models(snapshot: &Arc<Snapshot>, names: &BTreeSet<String>) -> Result<Arc<Snapshot>> {
    let draft = async |latest: &Snapshot| {
        let models = latest.current_models().await?;
        for name in names {
            ensure!(models.contains_key(name), "the lake has no model '{name}'{}", suggestion(name, models.keys()));
            check_unused(latest, name, |_, definition| definition.models.contains_key(name))?;
        }
        let change = format!("remove the model(s) {}", listing(names));
        Ok(Draft { change, removal: Some(Removal::Models(names.clone())), ..Draft::default() })
    };
    Writer::change(snapshot, "remove", draft).await
}

/// Fails if some column depends on `name`, which `uses` tells from the column's name and definition.
fn check_unused(snapshot: &Snapshot, name: &str, uses: impl Fn(&str, &Definition) -> bool) -> Result<()> {
    for (user, column) in &snapshot.manifest.columns {
        if column.definition.as_ref().is_some_and(|definition| uses(user, definition)) {
            bail!("the column '{user}' is computed from '{name}': remove that column first, or define it anew");
        }
    }
    Ok(())
}

/// Removes a column's corrections (users' masks that replace computed ones) in these videos, and returns how many
/// frames had one.
pub async fn corrections(snapshot: &Arc<Snapshot>, name: &str, videos: &HashSet<String>) -> Result<i64> {
    let mut frames = 0;
    let draft = async |latest: &Snapshot| {
        let (dropped, kept): (Vec<_>, Vec<_>) =
            latest.corrections(name).await?.values().cloned().partition(|sidecar| videos.contains(&sidecar.video));
        frames = dropped.iter().map(|sidecar| sidecar.labelled).sum();
        let corrections = if frames > 0 { vec![(name.into(), kept)] } else { vec![] };
        Ok(Draft { change: format!("remove corrections of {name}"), corrections, ..Draft::default() })
    };
    Writer::change(snapshot, "remove", draft).await?;
    Ok(frames)
}
