//! The viewer's calls about many videos at once: their figures, their distributions, and the fragments behind a bar.

use super::state::ViewerState;
use crate::display::comparison::{Comparison, MAX_POINTS, Member, check_grouping};
use crate::display::fragments::{Fragment, Quantity, ShotFragments};
use crate::display::overlay::holds_boxes;
use crate::display::{json, tables};
use crate::tables::analysis::{EventAnalysis, Group, TrackAnalysis, VideoAnalysis};
use anyhow::{Result, ensure};
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_analysis::measure::Shot;
use framelake_analysis::stats::Bins;
use framelake_lake::Snapshot;
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The table of events has at most this many, the hottest first.
const MAX_EVENTS: usize = 20_000;
/// A list of fragments has at most this many.
const MAX_FRAGMENTS: usize = 500_000;

#[derive(Deserialize)]
pub struct ColumnRequest {
    version: i64,
    column: String,
}

#[derive(Deserialize)]
pub struct ComparisonRequest {
    version: i64,
    column: String,
    /// The videos that pass the user's filter, or `None` for all.
    videos: Option<HashSet<String>>,
    by: Option<String>,
}

#[derive(Deserialize)]
pub struct FragmentsRequest {
    version: i64,
    column: String,
    videos: HashSet<String>,
    /// A quantity and the bins that it must be in, or `None` for all fragments.
    within: Option<(Quantity, Bins)>,
}

#[derive(Serialize)]
struct FragmentRow<'a> {
    video: &'a str,
    #[serde(flatten)]
    fragment: &'a Fragment,
}

/// A row of figures for each video, and for a column of boxes, the events too. What the cache lacks is computed now.
pub async fn table(state: &ViewerState, ColumnRequest { version, column }: ColumnRequest) -> Result<Value> {
    let snapshot = state.snapshot(version).await?;
    let _turn = state.measuring.lock().await;
    state.videos_left.store(snapshot.videos().await?.len(), Ordering::Relaxed);
    let count_down = || _ = state.videos_left.fetch_sub(1, Ordering::Relaxed);
    let mut reply = json!({});
    if holds_boxes(&snapshot, &column)? {
        let analyses = EventAnalysis::list(&snapshot, &column, DEFAULT_MIN_SCORE, |_| true).await?;
        let found = tables::events(&snapshot, &column, &analyses, |_| count_down()).await?;
        reply["shots"] = found.by_video;
        reply["events"] = json::table(found.events.iter().take(MAX_EVENTS))?;
    } else {
        let analyses = TrackAnalysis::list(&snapshot, &column, (), |_| true).await?;
        reply["shots"] = json::table(tables::shots(&snapshot.store, &analyses, |_| count_down()).await?)?;
    }
    Ok(reply)
}

pub async fn comparison(state: &ViewerState, request: ComparisonRequest) -> Result<Value> {
    let ComparisonRequest { version, column, videos, by } = request;
    let snapshot = state.snapshot(version).await?;
    let rows = tables::videos(&snapshot).await?;
    by.as_ref().map(|by| check_grouping(by, &rows)).transpose()?;
    let mut shots = with_figures(state, &snapshot, &column, videos.as_ref()).await?;
    let members = rows.iter().filter_map(|video| Some(Member { video, shot: shots.remove(video["video"].as_str()?)? }));
    Ok(serde_json::to_value(Comparison::new(members.collect(), by.as_deref(), MAX_POINTS))?)
}

/// A table of fragments, in the order of their videos and tracks.
pub async fn fragments(state: &ViewerState, request: FragmentsRequest) -> Result<Value> {
    let FragmentsRequest { version, column, videos, within } = request;
    let shots = with_figures(state, &*state.snapshot(version).await?, &column, Some(&videos)).await?;
    let is_within = |row: &FragmentRow| {
        within.is_none_or(|(quantity, bins)| row.fragment.value(quantity).and_then(|value| bins.index(value)).is_some())
    };
    let all =
        shots.iter().flat_map(|(video, shot)| shot.fragments.iter().map(|fragment| FragmentRow { video, fragment }));
    let rows = all.filter(is_within).collect_vec();
    let count = rows.len();
    ensure!(count <= MAX_FRAGMENTS, "{count} fragments are over the limit of {MAX_FRAGMENTS}: run the chart's SQL");
    json::table(rows)
}

/// The fragments of each of the `wanted` videos whose shot has figures, by the video's name.
async fn with_figures(
    state: &ViewerState,
    snapshot: &Snapshot,
    column: &str,
    wanted: Option<&HashSet<String>>,
) -> Result<BTreeMap<String, Arc<ShotFragments>>> {
    let is_wanted = |analysis: &TrackAnalysis| wanted.is_none_or(|names| names.contains(&analysis.input.video.video));
    let _turn = state.measuring.lock().await;
    // The groups are those of all videos, so that their cached files serve any filter.
    let analyses = TrackAnalysis::list(snapshot, column, (), |_| true).await?;
    let mut found = BTreeMap::new();
    for group in Group::split(&analyses)?.iter().filter(|group| group.members.iter().any(is_wanted)) {
        let shots = group.rows::<Shot>(&snapshot.store, |_| ()).await?.into_iter().flatten();
        let fragments = state.reader.fragments(&snapshot.store, group).await?;
        for (analysis, shot, own) in izip!(group.members, shots, fragments) {
            if is_wanted(analysis) && shot.fragments.is_some() {
                found.insert(shot.video, own);
            }
        }
    }
    Ok(found)
}
