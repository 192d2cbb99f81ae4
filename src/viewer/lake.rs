//! The viewer's calls about the lake as a whole: what a version holds, the history, and the decisions that add to it.

use super::state::ViewerState;
use crate::display::page::provenance;
use crate::display::{json, tables};
use crate::model::builtin;
use crate::transfer::corrections::is_edit;
use crate::transfer::decisions::is_decision;
use crate::transfer::settings::Setting;
use anyhow::Result;
use framelake_infer::{Card, Task};
use framelake_lake::cells::{boxes, mask};
use framelake_lake::entries::Model;
use framelake_lake::{Manifest, Snapshot};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The history has at most this many versions.
const MAX_VERSIONS: usize = 200;

#[derive(Deserialize)]
pub struct VersionRequest {
    version: i64,
}

#[derive(Deserialize)]
pub struct Decision {
    /// The version that the user was looking at.
    version: i64,
    video: String,
    /// The new values as `set` takes them, so an empty one clears its setting.
    settings: BTreeMap<String, String>,
}

/// The newest version, and how many videos are still being measured.
pub async fn status(state: &ViewerState) -> Result<Value> {
    let newest = state.newest().await?.manifest.version;
    Ok(json!({ "newest": newest, "videos_left": state.videos_left.load(Ordering::Relaxed) }))
}

/// A version's videos, its columns of masks and of boxes, and its segmenters of single frames.
pub async fn contents(state: &ViewerState, request: VersionRequest) -> Result<Value> {
    let snapshot = state.snapshot(request.version).await?;
    let mut columns = Vec::new();
    for (name, column) in &snapshot.manifest.columns {
        if [mask::data_type(), boxes::data_type()].contains(&column.data_type()?) {
            columns.push(provenance(&snapshot, name)?);
        }
    }
    let mut checked = BTreeMap::new();
    for name in snapshot.manifest.columns.keys() {
        checked.insert(name, snapshot.corrections(name).await?.values().map(|sidecar| sidecar.labelled).sum::<i64>());
    }
    let is_segmenter = |model: &Model| {
        serde_json::from_str::<Card>(&model.card).is_ok_and(|card| card.serves(Task::Segment) && card.stack.is_none())
    };
    let segmenters = snapshot.current_models().await?.into_values().filter(is_segmenter);
    let mut contents = json!({
        "id": snapshot.manifest.lake_id,
        "checked_frames": checked,
        "models": segmenters.map(|model| model.name).chain([builtin::NAME.into()]).collect_vec(),
        "location": snapshot.store.location(),
        "is_read_only": state.session.settings().version.is_some(),
        "columns": columns,
    });
    contents["videos"] = json::table(tables::videos(&snapshot).await?)?;
    Ok(contents)
}

/// Each column that labelling again would change, as its name and the reason.
pub async fn outdated(state: &ViewerState, request: VersionRequest) -> Result<Value> {
    let columns = state.session.outdated_columns(&state.snapshot(request.version).await?).await?;
    Ok(columns.into_iter().map(|column| json!([column.name, column.outdated])).collect())
}

/// The latest versions whose files are kept, the newest first.
pub async fn history(state: &ViewerState) -> Result<Value> {
    let (newest, manifests) = state.session.history(MAX_VERSIONS).await?;
    let oldest = newest.manifest.oldest_kept();
    let row = |manifest: &Manifest| {
        json!({
            "version": manifest.version,
            "time": manifest.time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            "change": manifest.change,
            "columns": manifest.columns.keys().collect_vec(),
            "can_undo": (is_decision(manifest) || is_edit(manifest)) && manifest.version > oldest,
        })
    };
    Ok(manifests.iter().filter(|manifest| manifest.version >= oldest).map(row).collect())
}

pub async fn decide(state: &ViewerState, Decision { version, video, settings }: Decision) -> Result<Value> {
    let settings: Vec<_> =
        settings.iter().map(|(name, text)| Setting::parse(&format!("{name}={text}"))).try_collect()?;
    Ok(receipt(state.session.decide(version, &video, &settings).await?))
}

pub async fn undo(state: &ViewerState, request: VersionRequest) -> Result<Value> {
    Ok(receipt(state.session.undo_decision(request.version).await?))
}

/// The version that a decision or an edit has made and what it says, or null if it changed nothing.
pub fn receipt(committed: Option<Arc<Snapshot>>) -> Value {
    json!(committed.map(|new| json!({ "version": new.manifest.version, "change": new.manifest.change })))
}
