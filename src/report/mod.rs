//! The report: one HTML file with the figures of a shot (one video of a shattered pellet) or of many. It holds the
//! data, as JSON, and the scripts that draw it.

mod changes;
mod distribution;
mod document;
mod events;
mod frames;
mod shot_data;
pub mod trainings;
mod warnings;

pub use document::{DEFAULT_FRAMES, MAX_FRAMES, Page, ReportRequest};

use crate::engine::Engine;
use crate::progress::Progress;
use crate::tables::analysis::{Group, TrackAnalysis, VideoAnalysis};
use anyhow::Result;
use distribution::Distribution;
use document::{assemble, provenance};
use framelake_analysis::measure::{Doubt, Shot, Status, Track};
use framelake_lake::Snapshot;
use framelake_lake::cells::boxes;
use framelake_lake::metadata::{MetadataType, as_number};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use shot_data::ShotData;

/// The scripts of the page for masks, which share one scope.
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("header.js"),
    include_str!("plot.js"),
    include_str!("charts.js"),
    include_str!("sorting.js"),
    include_str!("table.js"),
    include_str!("changes.js"),
    include_str!("viewer.js"),
    include_str!("main.js"),
);

/// Builds the report on a column: shots for a column of masks, and thermal events for one of boxes.
pub async fn page(engine: &Engine, request: &ReportRequest<'_>, progress: &Progress) -> Result<Page> {
    let snapshot = engine.snapshot();
    let videos = engine.select_videos(request.predicate).await?;
    let status = engine.columns().await?.into_iter().find(|column| column.name == request.column);
    let outdated = status.and_then(|column| column.outdated);
    let outdated = outdated.map(|reason| format!("The column '{}' is outdated: {reason}.", request.column));
    if snapshot.column(request.column)?.data_type()? == boxes::data_type() {
        return events::page(snapshot, request, &videos, outdated, progress).await;
    }
    let analyses = TrackAnalysis::list(snapshot, request.column, (), |video| videos.contains(video)).await?;
    progress.set_total(analyses.iter().map(|analysis| analysis.input.video.frames as u64).sum());
    let store = &snapshot.store;
    let advance = |analysis: &TrackAnalysis| progress.advance(analysis.input.video.frames as u64);
    let mut results = Vec::new();
    for group in Group::split(&analyses)? {
        let shots = group.rows::<Shot>(store, advance).await?;
        let tracks = group.rows::<Track>(store, |_| ()).await?;
        let doubts = group.rows::<Doubt>(store, |_| ()).await?;
        results.extend(itertools::izip!(shots.into_iter().flatten(), tracks, doubts));
    }
    let entry = |(analysis, (shot, mut fragments, doubts)): (_, (_, Vec<Track>, _))| {
        fragments.retain(|track| track.status == Status::Fragment && !track.left_out);
        ShotData { analysis, shot, fragments, doubts }
    };
    let entries = analyses.into_iter().zip(results).map(entry).collect_vec();
    let (frames, doubtful) = frames::choose(snapshot, &entries, request.frames.into()).await?;
    let data = json!({
        "title": if let [only] = &entries[..] { only.shot.video.clone() } else { format!("{} shots", entries.len()) },
        "made": provenance(snapshot, request.column, framelake_analysis::track::REVISION)?,
        "warnings": warnings::warnings(&entries, outdated),
        "changes": changes::since_last_definition(snapshot, request.column, &entries).await?,
        "shots": entries.iter().map(|entry| shot(snapshot, entry)).collect::<Result<Vec<_>>>()?,
        "distributions": distributions(&entries),
        "frames": frames,
        "doubtful": doubtful,
    });
    Ok(Page { html: assemble(include_str!("shots.html"), SCRIPT, &data), shots: entries.len() })
}

/// A shot's row for the page's table, with its campaign and the user's metadata.
fn shot(snapshot: &Snapshot, entry: &ShotData) -> Result<Value> {
    let video = &entry.analysis.input.video;
    let mut row = serde_json::to_value(&entry.shot)?;
    let entry = |(name, kind): (&str, MetadataType)| {
        let text = video.metadata_value(name)?;
        Some((name.into(), if kind == MetadataType::Number { json!(as_number(text)) } else { json!(text) }))
    };
    row["campaign"] = json!(video.campaign);
    row["facts"] = snapshot.manifest.metadata_columns().filter_map(entry).collect::<Map<_, _>>().into();
    Ok(row)
}

/// The pooled distribution of all shots, then that of each shot that has figures. Pixels of different shots are not
/// comparable, so pooling needs every shot calibrated.
fn distributions(entries: &[ShotData]) -> Vec<Distribution> {
    let whole = entries.iter().filter(|entry| entry.shot.fragments.is_some()).collect_vec();
    let calibrated = whole.iter().flat_map(|entry| &entry.fragments).all(|fragment| fragment.speed_m_s.is_some());
    let together = (entries.len() > 1 && !whole.is_empty() && calibrated).then(|| Distribution::new(None, &whole, 1));
    let each = whole.iter().map(|&entry| Distribution::new(Some(entry.shot.video.clone()), &[entry], whole.len()));
    together.into_iter().chain(each).collect()
}
