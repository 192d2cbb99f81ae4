//! What is drawn over one frame: its mask as runs, with the sighting that each belongs to, or its boxes with their
//! events. A sighting is one region of a mask.

use super::json::tenths;
use super::objects::{VideoEvents, VideoTracks};
use super::reader::Reader;
use anyhow::{Result, ensure};
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::Mask;
use framelake_analysis::measure::{Doubt, Frame, State};
use framelake_lake::Snapshot;
use framelake_lake::cells::boxes;
use framelake_lake::entries::Video;
use framelake_lake::metadata::ROI;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// The front end's `Overlay`.
#[derive(Default, Serialize)]
pub struct Overlay {
    /// Three numbers for each run of the mask: the pixels since the last run, its length, and its mark's position from
    /// 1, or 0 for none. A frame with no mask has `None`.
    runs: Option<Vec<u32>>,
    marks: Vec<Value>,
    boxes: Option<Vec<Value>>,
    /// The corners of the region of interest, if the video has one.
    roi: Option<Vec<[f64; 2]>>,
    state: Option<State>,
    corrected: bool,
    /// Why the frame is doubtful.
    reason: String,
}

impl Overlay {
    /// The labels alone, which takes no tracking.
    pub async fn plain(reader: &Reader, snapshot: &Snapshot, column: &str, video: &str, frame: i64) -> Result<Self> {
        if holds_boxes(snapshot, column)? {
            let boxes = reader.boxes(snapshot, column, video, frame).await?;
            let boxes = boxes.map(|boxes| boxes.iter().map(|found| drawn_box(found, None)).collect());
            return Ok(Self { boxes, ..Self::default() });
        }
        let mask = checked_mask(reader, snapshot, column, snapshot.video(video).await?, frame).await?;
        Ok(Self::of_mask(mask.as_ref()))
    }

    pub fn of_mask(mask: Option<&Mask>) -> Self {
        Self { runs: mask.map(|mask| encode(mask.foreground().iter().map(|run| (run, 0)))), ..Self::default() }
    }

    /// The labels with their tracks or events. Only the `max_marks` largest regions get a mark.
    pub async fn tracked(
        reader: &Reader,
        snapshot: &Snapshot,
        column: &str,
        video: &str,
        frame: i64,
        max_marks: usize,
    ) -> Result<Self> {
        let entry = snapshot.video(video).await?;
        let selection = entry.selection()?;
        let roi = entry.metadata_value(ROI).map(|_| selection.view.corners.clone());
        let mut measured = Frame::new(frame, frame, None, None, &selection);
        if holds_boxes(snapshot, column)? {
            let boxes = reader.boxes(snapshot, column, video, frame).await?;
            let events = reader.events(snapshot, column, video).await?;
            let state = if boxes.is_some() && selection.uses(frame) { State::Used } else { measured.state };
            let boxes = boxes.map(|boxes| with_events(&boxes, &events, frame));
            return Ok(Self { boxes, roi, state: Some(state), ..Self::default() });
        }
        let mask = checked_mask(reader, snapshot, column, entry, frame).await?;
        let tracks = reader.tracks(snapshot, column, video).await?;
        let doubt = &tracks.doubts[frame as usize];
        let (marks, labels) = largest_marks(&tracks, frame, max_marks);
        let runs = mask.map(|mask| {
            // Splitting the mask again gives the regions in the order in which tracking saw them.
            measured.observe(video, &mask, &selection, &mut Vec::new());
            let label =
                |sighting: Option<usize>| sighting.and_then(|index| labels.get(index)).map_or(0, |&label| label);
            encode(measured.attribute(&mask).into_iter().map(|(run, sighting)| (run, label(sighting))))
        });
        Ok(Self {
            runs,
            marks,
            boxes: None,
            roi,
            state: Some(doubt.state),
            corrected: doubt.corrected,
            reason: reason(doubt),
        })
    }

    /// The numbers of the tracks that have a mark.
    pub fn track_numbers(&self) -> impl Iterator<Item = i64> {
        self.marks.iter().filter_map(|mark| mark[3].as_i64())
    }
}

pub fn holds_boxes(snapshot: &Snapshot, column: &str) -> Result<bool> {
    Ok(snapshot.column(column)?.data_type()? == boxes::data_type())
}

/// A frame's mask, which must have the frame's size.
async fn checked_mask(
    reader: &Reader,
    snapshot: &Snapshot,
    column: &str,
    video: &Video,
    frame: i64,
) -> Result<Option<Mask>> {
    crate::tables::slice::check_masks(snapshot, column, "drawing")?;
    let mask = reader.mask(snapshot, column, &video.video, frame).await?;
    let fits = |mask: &Mask| (mask.width as i32, mask.height as i32) == (video.width, video.height);
    ensure!(mask.iter().all(fits), "the masks of '{}' are not the size of its frames", video.video);
    Ok(mask)
}

/// The marks of a frame's largest sightings, from the largest down, and each sighting's label in the runs.
fn largest_marks(tracks: &VideoTracks, frame: i64, max_marks: usize) -> (Vec<Value>, Vec<u32>) {
    let sightings = tracks.in_frame(frame);
    let largest = (0..sightings.len()).sorted_by_key(|&index| Reverse(sightings[index].area)).take(max_marks);
    let mut marks = Vec::new();
    let mut labels = vec![0; sightings.len()];
    for index in largest {
        marks.push(tracks.mark(&sightings[index]));
        labels[index] = marks.len() as u32;
    }
    (marks, labels)
}

fn encode(runs: impl Iterator<Item = (std::ops::Range<u32>, u32)>) -> Vec<u32> {
    let mut end = 0;
    runs.flat_map(|(run, label)| [run.start - std::mem::replace(&mut end, run.end), run.len() as u32, label]).collect()
}

/// A frame's boxes, each with the event that it is a hot spot of, if any.
fn with_events(boxes: &[Detection], events: &VideoEvents, frame: i64) -> Vec<Value> {
    let spots = events.hot_spots.iter().filter(|spot| spot.frame == frame).collect_vec();
    let event = |found: &Detection| {
        let place = [found.rect.x, found.rect.y, found.rect.width, found.rect.height];
        let mut alike = spots.iter().filter(|spot| spot.class == found.class && spot.score == found.score);
        alike.find(|spot| [spot.box_x, spot.box_y, spot.box_width, spot.box_height] == place).map(|spot| spot.event)
    };
    boxes.iter().map(|found| drawn_box(found, event(found))).collect()
}

/// A detection as the front end's `Box`.
pub fn drawn_box(found: &Detection, event: Option<i64>) -> Value {
    json!({ "class": found.class, "score": found.score, "edges": found.rect.edges().map(tenths), "event": event })
}

/// Why a frame is doubtful, in words. The text is empty for a frame that tracking did not use.
fn reason(doubt: &Doubt) -> String {
    let unexplained = format!("{:.1}% of the mask is unexplained", 100.0 * doubt.unexplained);
    match doubt.missing {
        _ if doubt.state != State::Used => String::new(),
        0 => unexplained,
        1 => format!("{unexplained}; 1 fragment is missing"),
        missing => format!("{unexplained}; {missing} fragments are missing"),
    }
}
