//! The viewer's calls about one video: its pixels, what is drawn over them, and its tracks or events.

use super::state::ViewerState;
use crate::display::fragments::busiest_frame;
use crate::display::json;
use crate::display::objects::{doubtful_frames, hottest_first};
use crate::display::overlay::{Overlay, holds_boxes};
use anyhow::{Result, ensure};
use axum::response::{IntoResponse, Response};
use framelake_analysis::image::display_levels;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

/// In a frame with more regions than this, only the largest can be picked.
const MAX_MARKS: usize = 20_000;

#[derive(Deserialize)]
pub struct PixelsRequest {
    version: i64,
    video: String,
    frame: i64,
    /// The left, top, right and bottom edges of the part that is wanted, if it is not the whole frame.
    crop: Option<[u32; 4]>,
}

#[derive(Deserialize)]
pub struct TemperaturesRequest {
    version: i64,
    video: String,
    /// The count that a sample of 0 stands for.
    lowest: i32,
}

#[derive(Deserialize)]
pub struct LabelsRequest<T> {
    version: i64,
    column: String,
    video: String,
    #[serde(flatten)]
    wanted: T,
}

#[derive(Deserialize)]
pub struct WantedFrame {
    frame: i64,
    /// The version whose pixels these labels are to be compared on. They then come without tracks.
    compared_on: Option<i64>,
}

#[derive(Deserialize)]
pub struct WantedObject {
    number: i64,
}

#[derive(Deserialize)]
pub struct WholeVideo {}

/// A frame's samples as little-endian 16-bit integers, with the front end's `FrameHeader` in the header `x-frame`.
pub async fn pixels(state: &ViewerState, request: PixelsRequest) -> Result<Response> {
    let PixelsRequest { version, video, frame, crop } = request;
    let snapshot = state.snapshot(version).await?;
    let (whole, time_s) = futures::try_join!(
        state.reader.image(&snapshot, &video, frame),
        state.reader.time_s(&snapshot, &video, frame)
    )?;
    let levels = display_levels(&whole);
    let image = match crop {
        Some([left, top, right, bottom]) => whole.cropped(top..bottom, left..right)?,
        None => whole,
    };
    let shape = image.shape;
    let header = json!({
        "width": shape.width,
        "height": shape.height,
        "channels": shape.channels,
        "zero": shape.zero(),
        "levels": levels,
        "time_s": time_s,
    });
    let words = image.samples.into_iter().map(u16::to_le_bytes).collect_vec();
    Ok(([("x-frame", header.to_string())], words.into_flattened()).into_response())
}

/// The temperature in °C for each of the 65,536 samples, as little-endian floats with NaN for none. The reply is empty
/// if the video has no calibration.
pub async fn temperatures(state: &ViewerState, request: TemperaturesRequest) -> Result<Response> {
    let calibration = state.snapshot(request.version).await?.video(&request.video).await?.calibration()?;
    let counts = (0..=i64::from(u16::MAX)).map(|sample| sample + i64::from(request.lowest));
    let table = counts.filter_map(|count| Some(calibration?.celsius(count).map_or(f32::NAN, |celsius| celsius as f32)));
    Ok(table.flat_map(f32::to_le_bytes).collect_vec().into_response())
}

pub async fn overlay(state: &ViewerState, request: LabelsRequest<WantedFrame>) -> Result<Overlay> {
    let LabelsRequest { version, column, video, wanted } = request;
    let snapshot = state.snapshot(version).await?;
    let Some(shown) = wanted.compared_on else {
        return Overlay::tracked(&state.reader, &snapshot, &column, &video, wanted.frame, MAX_MARKS).await;
    };
    let is_same = state.snapshot(shown).await?.video(&video).await?.content == snapshot.video(&video).await?.content;
    ensure!(is_same, "'{video}' has other frames in version {version}, so its labels cannot be compared");
    Overlay::plain(&state.reader, &snapshot, &column, &video, wanted.frame).await
}

/// The front end's `Landmarks`: the frame at which to open a video, and its doubtful frames or its events.
pub async fn landmarks(state: &ViewerState, request: LabelsRequest<WholeVideo>) -> Result<Value> {
    let LabelsRequest { version, column, video, .. } = request;
    let snapshot = state.snapshot(version).await?;
    if holds_boxes(&snapshot, &column)? {
        let found = state.reader.events(&snapshot, &column, &video).await?;
        let events = found.events.iter().sorted_by(|a, b| hottest_first(a, b)).collect_vec();
        let opening = events.first().and_then(|event| event.peak_frame).unwrap_or(0);
        return Ok(json!({ "opening": opening, "events": json::table(events)? }));
    }
    let found = state.reader.tracks(&snapshot, &column, &video).await?;
    let opening = busiest_frame(snapshot.video(&video).await?, &found.tracks);
    Ok(json!({ "opening": opening, "doubtful": doubtful_frames(&found.doubts) }))
}

/// The details of one track or event.
pub async fn object(state: &ViewerState, request: LabelsRequest<WantedObject>) -> Result<Value> {
    let LabelsRequest { version, column, video, wanted } = request;
    let snapshot = state.snapshot(version).await?;
    if holds_boxes(&snapshot, &column)? {
        state.reader.events(&snapshot, &column, &video).await?.detail(wanted.number)
    } else {
        state.reader.tracks(&snapshot, &column, &video).await?.detail(wanted.number)
    }
}
