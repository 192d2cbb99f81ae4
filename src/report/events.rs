//! The report page for a column of boxes in infrared videos: their thermal events, whether a campaign differs from the
//! model's training videos, and frames with their boxes.
//!
//! An event is a hot spot that is followed over time, and a campaign is a named group of videos.

use super::document::{Page, ReportRequest, assemble, provenance};
use crate::progress::Progress;
use crate::tables::analysis::{EventAnalysis, Group, VideoAnalysis, labelled_frames};
use crate::tables::shift::{self, NoReference};
use crate::tables::slice;
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_analysis::events::{self, Event};
use framelake_analysis::messages::listing;
use framelake_formats::picture;
use framelake_lake::Snapshot;
use framelake_lake::cells::{boxes, image};
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::HashSet;

const SCRIPT: &str =
    concat!(include_str!("dom.js"), include_str!("header.js"), include_str!("sorting.js"), include_str!("events.js"));
/// The page lists at most this many events, the hottest first.
const MAX_LISTED_EVENTS: usize = 1000;

/// Builds the page for those of `videos` that have labels. `outdated` is a warning about the column, if it needs one.
pub async fn page(
    snapshot: &Snapshot,
    request: &ReportRequest<'_>,
    videos: &HashSet<String>,
    outdated: Option<String>,
    progress: &Progress,
) -> Result<Page> {
    let column = request.column;
    let labelled = labelled_frames(snapshot, request.column).await?;
    let analyses = EventAnalysis::list(snapshot, column, DEFAULT_MIN_SCORE, |video| {
        videos.contains(video) && labelled.contains_key(video)
    })
    .await?;
    progress.set_total(analyses.iter().map(|analysis| analysis.input.video.frames as u64).sum());
    let advance = |analysis: &EventAnalysis| progress.advance(analysis.input.video.frames as u64);
    let mut events = Vec::new();
    for group in Group::split(&analyses)? {
        events.extend(group.rows::<Event>(&snapshot.store, advance).await?.into_iter().flatten());
    }
    let heat = |event: &Event| (event.peak_c.is_some(), event.peak_c, event.peak);
    events.sort_by(|a, b| heat(b).partial_cmp(&heat(a)).unwrap_or(std::cmp::Ordering::Equal));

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
    let data = json!({
        "title": if let [only] = &analyses[..] { only.input.video.video.clone() } else { format!("{} films", analyses.len()) },
        "made": provenance(snapshot, column, events::REVISION)?,
        "warnings": outdated.into_iter().chain(warnings).collect_vec(),
        "least_score": DEFAULT_MIN_SCORE,
        "classes": events.iter().into_group_map_by(|event| &event.class).into_iter().sorted_by_key(|group| group.0).map(class).collect_vec(),
        "events": &events[..events.len().min(MAX_LISTED_EVENTS)],
        "shift": shift,
        "frames": draw(snapshot, column, &analyses, &peaks.take(request.frames.into()).collect_vec()).await?,
    });
    Ok(Page { html: assemble(include_str!("events.html"), SCRIPT, &data), shots: analyses.len() })
}

/// Each frame in `wanted`, in that order, as JSON with its JPEG and its boxes.
async fn draw(
    snapshot: &Snapshot,
    column: &str,
    analyses: &[EventAnalysis],
    wanted: &[(&str, i64)],
) -> Result<Vec<Value>> {
    let columns = slice::project(&*slice::schema(&snapshot.manifest)?, [slice::IMAGE, column])?;
    let mut frames = vec![Value::Null; wanted.len()];
    for slice in analyses.iter().flat_map(|analysis| &analysis.input.slices) {
        let here =
            wanted.iter().positions(|(video, frame)| slice.frames().contains(frame) && *video == slice.segment.video);
        let here = here.collect_vec();
        if here.is_empty() {
            continue;
        }
        let batch = slice.read(&snapshot.store, &columns).await?;
        for i in here {
            let (video, frame) = wanted[i];
            let row = (frame - slice.segment.first_frame) as usize;
            let image = image::get(batch.column(0), row)?.context("no image")?;
            let boxes = boxes::get(batch.column(1), row)?;
            let boxes = boxes.into_iter().flatten().map(|found| {
                json!({ "class": found.class, "score": found.score, "edges": found.rect.edges().map(|at| (10.0 * at).round() / 10.0) })
            });
            frames[i] = json!({
                "video": video,
                "frame": frame,
                "width": image.shape.width,
                "height": image.shape.height,
                "jpeg": BASE64_STANDARD.encode(picture::jpeg(&image)?),
                "boxes": boxes.collect_vec(),
            });
        }
    }
    Ok(frames)
}
