//! The data of the report on a column of masks. A shot is one video of a shattered pellet.

use super::request::{DEFAULT_FRAMES, ReportRequest};
use super::shot_data::{ShotData, worst_first};
use super::{changes, frames, thumbnails};
use crate::display::comparison::{Comparison, MAX_POINTS, Member};
use crate::display::tables::{self, VideoRow};
use crate::display::{Reader, json};
use crate::progress::Progress;
use crate::tables::analysis::{Group, TrackAnalysis, VideoAnalysis};
use anyhow::Result;
use framelake_analysis::measure::Doubt;
use framelake_lake::Snapshot;
use itertools::{Itertools, izip};
use rayon::prelude::*;
use serde_json::Value;
use std::collections::HashSet;

/// The page may take this many bytes for each frame that is asked for, and for at least the default number of them.
const BYTES_PER_FRAME: usize = 230_000;
/// At most this many shots get a distribution and a thumbnail of their own.
const MAX_DETAILED_SHOTS: usize = 1200;
/// The charts of size against speed of all single shots have this many points together.
const MAX_TOTAL_POINTS: usize = 50_000;
/// The report reads most files once, so it keeps little of them in memory.
const READER_MIB: u64 = 64;

/// Adds the figures, charts and frames of `videos` to the page's data, and returns the number of shots.
pub async fn add(
    data: &mut Value,
    snapshot: &Snapshot,
    request: &ReportRequest<'_>,
    videos: &[VideoRow],
    progress: &Progress,
) -> Result<usize> {
    let reader = Reader::new(READER_MIB);
    let entries = measure(&reader, snapshot, request.column, videos, progress).await?;
    let detailed = worst_first(&entries).take(MAX_DETAILED_SHOTS).sorted().collect_vec();
    let member = |index: usize| {
        let entry = &entries[index];
        entry.shot.fragments.map(|_| Member { video: &videos[index], shot: entry.fragments.clone() })
    };
    let groupings = [None].into_iter().chain(request.by.map(Some)).collect_vec();
    let compare = |&by: &Option<&str>| Comparison::new((0..entries.len()).filter_map(member).collect(), by, MAX_POINTS);
    let own_points = MAX_POINTS.min(MAX_TOTAL_POINTS / detailed.len().max(1));
    let alone = |&index: &usize| Some(Comparison::new(vec![member(index)?], None, own_points));
    let (compared, single) = rayon::join(
        || groupings.par_iter().map(compare).collect::<Vec<_>>(),
        || detailed.par_iter().filter(|_| entries.len() > 1).filter_map(alone).collect::<Vec<_>>(),
    );
    data["comparisons"] = serde_json::to_value(compared)?;
    data["single_shots"] = serde_json::to_value(single)?;
    data["shots"] = json::table(entries.iter().map(|entry| &entry.shot))?;
    data["changes"] = changes::since_last_definition(snapshot, request.column, &entries).await?.into();
    let pictured = detailed.iter().map(|&index| &entries[index]).filter(|_| request.frames > 0 && entries.len() > 1);
    data["thumbnails"] = thumbnails::make(&reader, snapshot, pictured).await?.into();
    let page_bytes = BYTES_PER_FRAME * usize::from(request.frames.max(DEFAULT_FRAMES));
    let room = frames::Room { frames: request.frames.into(), bytes: page_bytes.saturating_sub(data.to_string().len()) };
    frames::add(data, &reader, snapshot, &entries, room).await?;
    Ok(entries.len())
}

/// The results of each of `videos`, in their order.
async fn measure(
    reader: &Reader,
    snapshot: &Snapshot,
    column: &str,
    videos: &[VideoRow],
    progress: &Progress,
) -> Result<Vec<ShotData>> {
    let store = &snapshot.store;
    let names: HashSet<&str> = videos.iter().filter_map(|row| row["video"].as_str()).collect();
    let analyses = TrackAnalysis::list(snapshot, column, (), |video| names.contains(video)).await?;
    anyhow::ensure!(analyses.len() == videos.len(), "the index has a video with no frames");
    progress.set_total(analyses.iter().map(|analysis| analysis.input.video.frames as u64).sum());
    let advance = |analysis: &TrackAnalysis| progress.advance(analysis.input.video.frames as u64);
    let shots = tables::shots(store, &analyses, advance).await?;
    let mut fragments = Vec::new();
    let mut doubts = Vec::new();
    for group in Group::split(&analyses)? {
        fragments.extend(reader.fragments(store, &group).await?);
        doubts.extend(group.rows::<Doubt>(store, |_| ()).await?);
    }
    let entry = |(analysis, shot, fragments, doubts)| ShotData { analysis, shot, fragments, doubts };
    Ok(izip!(analyses, shots, fragments, doubts).map(entry).collect())
}
