//! The report page for a column of boxes in infrared videos: their thermal events, whether a campaign differs from the
//! model's training videos, and frames with their boxes.
//!
//! An event is a hot spot that is followed over time, and a campaign is a named group of videos.

use super::request::ReportRequest;
use crate::display::overlay::drawn_box;
use crate::display::{Reader, json, tables};
use crate::progress::Progress;
use crate::tables::analysis::{EventAnalysis, VideoAnalysis, labelled_frames};
use crate::tables::shift::{self, NoReference};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_analysis::events::Event;
use framelake_analysis::messages::listing;
use framelake_formats::preview;
use framelake_lake::Snapshot;
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::HashSet;

/// The page lists at most this many events, the hottest first.
const MAX_LISTED_EVENTS: usize = 1000;
/// The frames are read in order, so only the last file or two need stay in memory.
const READER_MIB: u64 = 64;

/// Adds the events of those of `videos` that have labels to the page's data, and returns the number of those videos.
pub async fn add(
    data: &mut Value,
    snapshot: &Snapshot,
    request: &ReportRequest<'_>,
    videos: &HashSet<String>,
    progress: &Progress,
) -> Result<usize> {
    let column = request.column;
    let labelled = labelled_frames(snapshot, request.column).await?;
    let analyses = EventAnalysis::list(snapshot, column, DEFAULT_MIN_SCORE, |video| {
        videos.contains(video) && labelled.contains_key(video)
    })
    .await?;
    progress.set_total(analyses.iter().map(|analysis| analysis.input.video.frames as u64).sum());
    let advance = |analysis: &EventAnalysis| progress.advance(analysis.input.video.frames as u64);
    let tables::EventTables { by_video, events } = tables::events(snapshot, column, &analyses, advance).await?;

    let shift = match shift::rows(snapshot, column, None).await {
        Err(error) if error.is::<NoReference>() => {
            json!({ "rows": [], "note": format!("Not measured, since {error}.") })
        }
        rows => {
            let is_shown =
                |campaign: &Option<String>| analyses.iter().any(|analysis| analysis.input.video.campaign == *campaign);
            json!({ "rows": rows?.into_iter().filter(|row| is_shown(&row.campaign)).collect_vec() })
        }
    };
    let partly = EventAnalysis::partly_labelled(snapshot, column, &videos.iter().map(String::as_str).collect()).await?;
    let uncalibrated = analyses.iter().filter(|analysis| matches!(analysis.input.video.calibration(), Ok(None)));
    let lists = [
        ("Not labelled in every frame, so events are missing or broken", partly),
        (
            "No temperature calibration, so peaks are in counts",
            uncalibrated.map(|analysis| analysis.input.video.video.clone()).collect(),
        ),
    ];
    let warnings =
        lists.iter().filter(|(_, names)| !names.is_empty()).map(|(text, names)| format!("{text}: {}.", listing(names)));
    let class = |(class, events): (&String, Vec<&Event>)| {
        let spots: i64 = events.iter().map(|event| event.hot_spots).sum();
        let ufos = events.iter().filter(|event| event.is_ufo).count();
        json!({ "class": class, "events": events.len(), "hot_spots": spots, "ufos": ufos, "peak_c": events[0].peak_c })
    };
    let peaks = events.iter().filter_map(|event| Some((event.video.as_str(), event.peak_frame?))).unique();
    let by_class = events.iter().into_group_map_by(|event| &event.class);
    data["warnings"] = warnings.collect();
    data["least_score"] = DEFAULT_MIN_SCORE.into();
    data["classes"] = by_class.into_iter().sorted_by_key(|group| group.0).map(class).collect();
    data["shots"] = by_video;
    data["events"] = json::table(events.iter().take(MAX_LISTED_EVENTS))?;
    data["shift"] = shift;
    data["frames"] = draw(snapshot, column, &peaks.take(request.frames.into()).collect_vec()).await?.into();
    Ok(analyses.len())
}

/// Each frame in `wanted`, in that order, as JSON with its JPEG and its boxes.
async fn draw(snapshot: &Snapshot, column: &str, wanted: &[(&str, i64)]) -> Result<Vec<Value>> {
    let reader = Reader::new(READER_MIB);
    let mut frames = vec![Value::Null; wanted.len()];
    for (index, &(video, frame)) in wanted.iter().enumerate().sorted_by_key(|(_, place)| *place) {
        let image = reader.image(snapshot, video, frame).await?;
        let boxes = reader.boxes(snapshot, column, video, frame).await?;
        frames[index] = json!({
            "video": video,
            "frame": frame,
            "width": image.shape.width,
            "height": image.shape.height,
            "jpeg": BASE64_STANDARD.encode(preview::jpeg(&image)?),
            "boxes": boxes.iter().flatten().map(|found| drawn_box(found, None)).collect_vec(),
        });
    }
    Ok(frames)
}
