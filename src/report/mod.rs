//! One HTML file with a shot's or a campaign's figures. It is data, as JSON, and the scripts that draw it.

mod changes;
mod distribution;
mod events;
mod frames;
pub mod trainings;

use crate::engine::Engine;
use crate::progress::Progress;
use crate::tables::analysis::{TrackAnalysis, VideoAnalysis};
use anyhow::Result;
use distribution::Distribution;
use framelake_analysis::measure::{Doubt, Shot, Status, Track};
use framelake_analysis::messages::listing;
use framelake_lake::Snapshot;
use framelake_lake::cells::boxes;
use framelake_lake::metadata::{MetadataType, as_number};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde_json::{Map, Value, json};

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

pub const DEFAULT_FRAMES: u16 = 120;
pub const MAX_FRAMES: u16 = 2000;
/// Above this, a share that tells of trouble gets a warning.
const DOUBTFUL: f64 = 0.1;

pub struct Request<'a> {
    pub column: &'a str,
    /// A condition on `videos`.
    pub predicate: Option<&'a str>,
    pub frames: u16,
}

pub struct Page {
    pub html: String,
    pub shots: usize,
}

struct Entry {
    analysis: TrackAnalysis,
    shot: Shot,
    fragments: Vec<Track>,
    doubts: Vec<Doubt>,
}

pub async fn page(engine: &Engine, request: &Request<'_>, progress: &Progress) -> Result<Page> {
    let snapshot = engine.snapshot();
    let videos = engine.pick_videos(request.predicate).await?;
    let status = engine.columns().await?.into_iter().find(|column| column.name == request.column);
    let outdated = status.and_then(|column| column.outdated);
    let outdated = outdated.map(|reason| format!("The column '{}' is outdated: {reason}.", request.column));
    if snapshot.column(request.column)?.data_type()? == boxes::data_type() {
        return events::page(snapshot, request, &videos, outdated, progress).await;
    }
    let analyses = TrackAnalysis::list(snapshot, request.column, (), |video| videos.contains(video)).await?;
    progress.set_total(analyses.iter().map(|analysis| analysis.input.video.frames as u64).sum());
    let entry = async |analysis: TrackAnalysis| {
        let (store, shot) = (&snapshot.store, analysis.shot(&snapshot.store).await?);
        let mut fragments = analysis.rows::<Track>(store).await?;
        fragments.retain(|track| track.status == Status::Fragment);
        progress.advance(analysis.input.video.frames as u64);
        anyhow::Ok(Entry { shot, fragments, doubts: analysis.rows(store).await?, analysis })
    };
    let entries = futures::stream::iter(analyses).map(entry).buffered(rayon::current_num_threads());
    let entries: Vec<Entry> = entries.try_collect().await?;
    let (frames, doubtful) = frames::choose(snapshot, &entries, request.frames.into()).await?;
    let data = json!({
        "title": if let [only] = &entries[..] { only.shot.video.clone() } else { format!("{} shots", entries.len()) },
        "made": provenance(snapshot, request.column, framelake_analysis::track::REVISION)?,
        "warnings": warnings(&entries, outdated),
        "changes": changes::since_last_definition(snapshot, request.column, &entries).await?,
        "shots": entries.iter().map(|entry| shot(snapshot, entry)).collect::<Result<Vec<_>>>()?,
        "distributions": distributions(&entries),
        "frames": frames,
        "doubtful": doubtful,
    });
    Ok(Page { html: assemble(include_str!("shots.html"), SCRIPT, &data), shots: entries.len() })
}

fn assemble(body: &str, script: &str, data: &Value) -> String {
    let page = include_str!("page.html").replace("{{style}}", include_str!("report.css"));
    // The data goes in last, so that nothing in it is taken for a placeholder. With no `<`, it cannot end its element.
    let page = page.replace("{{body}}", body).replace("{{script}}", script);
    page.replace("{{data}}", &data.to_string().replace('<', "\\u003c"))
}

fn provenance(snapshot: &Snapshot, column: &str, tracker: u32) -> Result<Value> {
    // A column may be made from another that a model made.
    let lineage = snapshot.manifest.lineage(column).into_values();
    let models = lineage.flat_map(|column| &column.definition).flat_map(|definition| &definition.models);
    Ok(json!({
        "lake_version": snapshot.manifest.version,
        "lake_time": snapshot.manifest.time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
        "column": column,
        "expression": snapshot.column(column)?.definition.as_ref().map(|definition| &definition.expression),
        "models": models.unique().map(|(name, hash)| json!({ "name": name, "hash": hash })).collect_vec(),
        "tracker": tracker,
        "framelake": env!("CARGO_PKG_VERSION"),
    }))
}

fn above(share: Option<f64>, limit: f64) -> bool {
    share.is_some_and(|share| share > limit)
}

fn warnings(entries: &[Entry], outdated: Option<String>) -> Vec<String> {
    let warning = |applies: fn(&Entry) -> bool, text: &str| {
        let names = entries.iter().filter(|entry| applies(entry)).map(|entry| &entry.shot.video).collect_vec();
        (!names.is_empty()).then(|| format!("{text}: {}.", listing(names)))
    };
    let all = [
        outdated,
        warning(|entry| entry.shot.problems.is_some(), "Too many regions to track, so left out of the figures"),
        warning(
            |entry| !entry.shot.complete && entry.shot.problems.is_none(),
            "Only partly labelled, so left out of the figures",
        ),
        warning(
            |entry| entry.shot.complete && entry.shot.fragments.is_none(),
            "Under 3 frames to measure, so no figures",
        ),
        warning(|entry| above(entry.shot.untracked_share, DOUBTFUL), "Over 10% of the mask is on no track"),
        warning(
            |entry| above(entry.shot.merged_share, DOUBTFUL),
            "Over 10% of the mask is in merged blobs, so the count is too low",
        ),
        warning(
            |entry| above(entry.shot.estimated_share, DOUBTFUL),
            "Over 10% of the volume is in fragments whose size is only estimated",
        ),
        warning(
            |entry| {
                entry
                    .shot
                    .mid_view_starts
                    .zip(entry.shot.fragments)
                    .is_some_and(|(some, all)| some as f64 > DOUBTFUL * all as f64)
            },
            "Over 10% of the fragments start in mid-view, and may be broken tracks or noise",
        ),
        warning(|entry| above(entry.shot.pellet_share, 1.0), "The fragments have more volume than the pellet"),
        warning(
            |entry| entry.analysis.input.video.mm_per_px.is_none(),
            "No scale, so sizes are in pixels and shots are not pooled",
        ),
        warning(
            |entry| entry.analysis.input.video.timing.fps().is_none(),
            "No frame rate, so speeds are in pixels a frame and shots are not pooled",
        ),
    ];
    all.into_iter().flatten().collect()
}

fn shot(snapshot: &Snapshot, entry: &Entry) -> Result<Value> {
    let (video, mut row) = (&entry.analysis.input.video, serde_json::to_value(&entry.shot)?);
    let entry = |(name, kind): (&str, MetadataType)| {
        let text = video.metadata_value(name)?;
        Some((name.into(), if kind == MetadataType::Number { json!(as_number(text)) } else { json!(text) }))
    };
    row["campaign"] = json!(video.campaign);
    row["facts"] = snapshot.manifest.metadata_columns().filter_map(entry).collect::<Map<_, _>>().into();
    Ok(row)
}

/// Each whole shot's, after that of all together. Pixels of different shots are not comparable, so
/// that one needs every shot calibrated.
fn distributions(entries: &[Entry]) -> Vec<Distribution> {
    let whole = entries.iter().filter(|entry| entry.shot.fragments.is_some()).collect_vec();
    let calibrated = whole.iter().flat_map(|entry| &entry.fragments).all(|fragment| fragment.speed_m_s.is_some());
    let together = (entries.len() > 1 && !whole.is_empty() && calibrated).then(|| Distribution::new(None, &whole, 1));
    let each = whole.iter().map(|&entry| Distribution::new(Some(entry.shot.video.clone()), &[entry], whole.len()));
    together.into_iter().chain(each).collect()
}
