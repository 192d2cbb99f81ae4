//! The tables with a row for each video: `videos`, `shots`, and the sums of its thermal events.

use super::json;
use super::objects::hottest_first;
use crate::tables::analysis::{EventAnalysis, Group, TrackAnalysis, VideoAnalysis, labelled_frames};
use crate::tables::listings;
use anyhow::Result;
use arrow::json::writer::{JsonArray, WriterBuilder};
use framelake_analysis::events::Event;
use framelake_analysis::measure::Shot;
use framelake_lake::{Snapshot, Store};
use serde_json::{Map, Value, json};

/// A row of `videos`, by the names of its columns.
pub type VideoRow = Map<String, Value>;

/// The rows of `videos`, in the order of their names.
pub async fn videos(snapshot: &Snapshot) -> Result<Vec<VideoRow>> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
    writer.write(&listings::videos(snapshot).await?)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}

/// Each video's row of `shots`. `on_video` hears of each that is done.
pub async fn shots(store: &Store, analyses: &[TrackAnalysis], on_video: impl Fn(&TrackAnalysis)) -> Result<Vec<Shot>> {
    let mut shots = Vec::new();
    for group in Group::split(analyses)? {
        shots.extend(group.rows::<Shot>(store, &on_video).await?.into_iter().flatten());
    }
    Ok(shots)
}

/// The thermal events of some videos.
pub struct EventTables {
    /// The front end's table with a row for each video.
    pub by_video: Value,
    /// All events, the hottest first.
    pub events: Vec<Event>,
}

pub async fn events(
    snapshot: &Snapshot,
    column: &str,
    analyses: &[EventAnalysis],
    on_video: impl Fn(&EventAnalysis),
) -> Result<EventTables> {
    let labelled = labelled_frames(snapshot, column).await?;
    let mut rows = Vec::new();
    let mut events = Vec::new();
    for group in Group::split(analyses)? {
        for (analysis, own) in group.members.iter().zip(group.rows::<Event>(&snapshot.store, &on_video).await?) {
            let video = &analysis.input().video;
            rows.push(json!({
                "video": video.video,
                "events": own.len(),
                "hot_spots": own.iter().map(|event| event.hot_spots).sum::<i64>(),
                "ufos": own.iter().filter(|event| event.is_ufo).count(),
                "peak_c": own.iter().filter_map(|event| event.peak_c).reduce(f64::max),
                "peak": own.iter().filter_map(|event| event.peak).max(),
                "unlabelled_frames": video.frames - labelled.get(video.video.as_str()).unwrap_or(&0),
            }));
            events.extend(own);
        }
    }
    events.sort_by(hottest_first);
    Ok(EventTables { by_video: json::table(rows)?, events })
}
