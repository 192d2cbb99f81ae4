//! The viewer's calls that read a frame's objects for the editor, save its edits, and list the frames to edit next.

use super::lake::receipt;
use super::state::ViewerState;
use crate::display::json;
use crate::display::overlay::holds_boxes;
use crate::tables::analysis::{EventAnalysis, Group, VideoAnalysis};
use crate::tables::to_annotate;
use crate::transfer::corrections::{Edit, FrameLabel};
use crate::transfer::import::is_classified;
use anyhow::{Result, ensure};
use framelake_analysis::boxes::{DEFAULT_MIN_SCORE, Detection, Rect};
use framelake_analysis::events::Advice;
use framelake_analysis::mask::correction::MaskEdit;
use framelake_analysis::mask::{Mask, Part, Runs};
use framelake_analysis::measure::Frame;
use framelake_lake::cells::boxes;
use framelake_lake::entries::Video;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The list of frames to annotate has at most this many.
const MAX_PICKS: usize = 500;

/// Each run's first pixel and its end, counted in row order.
type Spans = Vec<[u32; 2]>;

#[derive(Deserialize)]
pub struct Request<T> {
    version: i64,
    column: String,
    #[serde(flatten)]
    rest: T,
}

#[derive(Deserialize)]
pub struct Nothing {}

#[derive(Deserialize)]
pub struct OneFrame {
    video: String,
    frame: i64,
}

#[derive(Deserialize)]
pub struct OneTrack {
    video: String,
    track: i64,
}

#[derive(Deserialize)]
pub struct FrameChange {
    video: String,
    frame: i64,
    change: Change,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Mask { replaced: Spans, objects: Vec<DrawnObject>, checked: Spans },
    Boxes(Vec<DrawnBox>),
    Revert,
}

#[derive(Serialize, Deserialize)]
struct DrawnObject {
    class: Option<i32>,
    spans: Spans,
}

#[derive(Serialize, Deserialize)]
struct DrawnBox {
    class: String,
    edges: [f64; 4],
    /// The box's position among those that the frame had, unless it is new.
    source: Option<usize>,
}

fn spans(runs: &Runs) -> Spans {
    runs.iter().map(|run| [run.start, run.end]).collect()
}

fn runs(spans: &Spans, video: &Video) -> Result<Runs> {
    let pixels = video.width as u32 * video.height as u32;
    ensure!(spans.iter().all(|&[start, end]| start <= end && end <= pixels), "the drawing reaches beyond the frame");
    Ok(spans.iter().map(|&[start, end]| start..end).collect())
}

/// The front end's `Editable`. Boxes that score too low to count are left out, so a saved frame loses them.
pub async fn editable(state: &ViewerState, request: Request<OneFrame>) -> Result<Value> {
    let Request { version, column, rest: OneFrame { video, frame } } = request;
    let snapshot = state.snapshot(version).await?;
    let label = FrameLabel::read(&snapshot, &column, &video, frame).await?;
    let checked = spans(&label.checked()?);
    if holds_boxes(&snapshot, &column)? {
        let all = boxes::get(&label.shown()?, 0)?.unwrap_or_default();
        let counted = all.into_iter().enumerate().filter(|(_, found)| found.confidence() >= DEFAULT_MIN_SCORE);
        let drawn =
            |(at, found): (_, Detection)| DrawnBox { class: found.class, edges: found.rect.edges(), source: Some(at) };
        return Ok(json!({ "boxes": counted.map(drawn).collect_vec(), "checked": checked }));
    }
    let drawn = |object: &Part| DrawnObject { class: object.class, spans: spans(&object.runs) };
    let objects = label.mask()?.objects().iter().map(drawn).collect_vec();
    let has_classes = is_classified(&snapshot, &column).await? == Some(true);
    Ok(json!({ "objects": objects, "checked": checked, "has_classes": has_classes }))
}

pub async fn correct(state: &ViewerState, request: Request<FrameChange>) -> Result<Value> {
    let Request { version, column, rest: FrameChange { video, frame, change } } = request;
    let snapshot = state.snapshot(version).await?;
    let entry = snapshot.video(&video).await?;
    let edit = match change {
        Change::Revert => Edit::Revert,
        Change::Boxes(drawn) => {
            ensure!(holds_boxes(&snapshot, &column)?, "the column '{column}' holds no boxes");
            let label = FrameLabel::read(&snapshot, &column, &video, frame).await?;
            let old = boxes::get(&label.shown()?, 0)?.unwrap_or_default();
            Edit::Boxes(drawn.into_iter().map(|drawn| detection(drawn, &old, entry)).try_collect()?)
        }
        Change::Mask { replaced, objects, checked } => {
            let has_classes = is_classified(&snapshot, &column).await? == Some(true);
            let part = |(instance, object): (i32, DrawnObject)| {
                ensure!(object.class.is_some() == has_classes, "objects must have classes just if '{column}' has");
                Ok(Part { class: object.class, instance: Some(instance), runs: runs(&object.spans, entry)? })
            };
            let parts: Vec<Part> = (1..).zip(objects).map(part).try_collect()?;
            let objects = Mask::of_parts(entry.width as u32, entry.height as u32, parts.into_iter());
            Edit::Mask(MaskEdit { replaced: runs(&replaced, entry)?, objects, checked: runs(&checked, entry)? })
        }
    };
    Ok(receipt(state.session.edit(version, &column, &[((video, frame), edit)].into()).await?))
}

/// A drawn box as a true label. One that has not moved keeps its mask and its area.
fn detection(drawn: DrawnBox, old: &[Detection], video: &Video) -> Result<Detection> {
    ensure!(!drawn.class.trim().is_empty(), "a box needs a class");
    if let Some(same) = drawn.source.and_then(|at| old.get(at)).filter(|old| old.rect.edges() == drawn.edges) {
        return Ok(Detection { class: drawn.class, score: None, ..same.clone() });
    }
    let rect = Rect::between(drawn.edges).clipped(video.width as u32, video.height as u32);
    ensure!(rect.width > 0.0 && rect.height > 0.0, "a box must cover a part of the frame");
    Ok(Detection::new(&drawn.class, None, rect))
}

/// Deletes a track's object from each frame in which it hides no other track.
pub async fn delete_track(state: &ViewerState, request: Request<OneTrack>) -> Result<Value> {
    let Request { version, column, rest: OneTrack { video, track } } = request;
    let snapshot = state.snapshot(version).await?;
    let tracks = state.reader.tracks(&snapshot, &column, &video).await?;
    let selection = snapshot.video(&video).await?.selection()?;
    let mut edits = BTreeMap::new();
    let mut merged = 0;
    for frame in tracks.frames_of(track)? {
        let sightings = tracks.in_frame(frame);
        let is_own = |at: usize| sightings[at].track == Some(track);
        if (0..sightings.len()).any(|at| is_own(at) && sightings[at].hidden_area > 0.0) {
            merged += 1;
            continue;
        }
        let Some(mask) = state.reader.mask(&snapshot, &column, &video, frame).await? else { continue };
        let mut measured = Frame::new(frame, frame, None, None, &selection);
        measured.observe(&video, &mask, &selection, &mut Vec::new());
        let own = measured.attribute(&mask).into_iter().filter(|(_, sighting)| sighting.is_some_and(is_own));
        let objects = Mask::plain(mask.width, mask.height, Runs::default());
        let edit = MaskEdit { replaced: own.map(|(run, _)| run).collect(), objects, checked: Runs::default() };
        edits.insert((video.clone(), frame), Edit::Mask(edit));
    }
    ensure!(!edits.is_empty(), "track {track} is merged with another in all its frames: split it first, or reject it");
    let mut reply = receipt(state.session.edit(version, &column, &edits).await?);
    if !reply.is_null() {
        reply["merged"] = merged.into();
    }
    Ok(reply)
}

/// The first rows of `to_annotate`, in the order in which to annotate them.
pub async fn picks(state: &ViewerState, Request { version, column, .. }: Request<Nothing>) -> Result<Value> {
    let snapshot = state.snapshot(version).await?;
    let _turn = state.measuring.lock().await;
    if !holds_boxes(&snapshot, &column)? {
        return json::table(to_annotate::rows(&snapshot, &column).await?.iter().take(MAX_PICKS));
    }
    let analyses = EventAnalysis::list(&snapshot, &column, DEFAULT_MIN_SCORE, |_| true).await?;
    let mut picks = Vec::new();
    for group in Group::split(&analyses)? {
        picks.extend(group.rows::<Advice>(&snapshot.store, |_| ()).await?.into_iter().flatten());
    }
    picks.sort_by(|a, b| a.rank.cmp(&b.rank).then(b.doubt.total_cmp(&a.doubt)));
    json::table(picks.iter().take(MAX_PICKS))
}
