//! The analysis of a column of boxes: it measures the hot spots in them, and links those into thermal events.
//!
//! A hot spot is one box in one infrared frame, and an event is a chain of hot spots over time. The video is read by
//! slices, each of which is one segment (a file of consecutive frames).

use super::cache::CacheFile;
use super::video_analysis::{ResultRow, VideoAnalysis, VideoColumn};
use crate::tables::background::spread;
use crate::tables::slice::{self, Slice};
use anyhow::{Context, Result, ensure};
use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use framelake_analysis::boxes::Detection;
use framelake_analysis::events::shift::{self, Appearance};
use framelake_analysis::events::{self, Advice, Event, FieldOfView, FrameTime, HotSpot, MAX_HOT_SPOTS};
use framelake_analysis::image::texture;
use framelake_lake::cells::{boxes, image};
use framelake_lake::entries::Video;
use framelake_lake::{FileRef, Snapshot, Store, hash_of, segment};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A video's texture is measured on this many frames, spread all through it.
const SAMPLED_FRAMES: usize = 9;

/// The search for thermal events in one video.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EventAnalysis {
    pub input: VideoColumn,
    /// A box with a lower score is no hot spot.
    min_score: f64,
}

/// The rows of all tables of one video's analysis.
pub struct EventResults {
    hot_spots: Vec<HotSpot>,
    events: Vec<Event>,
    advice: Vec<Advice>,
    appearance: Vec<Appearance>,
}

/// A frame whose pixels are needed: for its hot spots, for its texture, or for both.
struct FrameToMeasure {
    /// The frame's row in its segment.
    row: usize,
    time: FrameTime,
    boxes: Vec<Detection>,
    is_sampled: bool,
}

/// One frame's texture statistics, by which videos are compared for distribution shift.
type Texture = [f64; texture::NAMES.len()];

#[async_trait]
impl VideoAnalysis for EventAnalysis {
    type Parameters = f64;
    type Results = EventResults;
    const CELL_TYPE: fn() -> DataType = boxes::data_type;
    const PURPOSE: &str = "finding events";

    fn new(input: VideoColumn, min_score: f64) -> Self {
        Self { input, min_score }
    }

    fn input(&self) -> &VideoColumn {
        &self.input
    }

    /// The cache key. The calibration is part of it, since a mean temperature needs each pixel.
    fn key(&self) -> Result<String> {
        let VideoColumn { video, column, slices } = &self.input;
        let identity = |file: &FileRef| (file.hash.clone(), file.first_row, file.rows);
        let files = |slice: &Slice| [&slice.sidecars, &slice.corrections].map(|files| files.get(column).map(identity));
        let files = slices.iter().map(files).collect_vec();
        let metadata = (&video.video, &video.content, &video.timing, video.selection()?, video.calibration()?);
        Ok(hash_of(&(events::REVISION, self.min_score, metadata, files)))
    }

    async fn compute(&self, store: &Store) -> Result<EventResults> {
        self.find_events(store).await.with_context(|| format!("the boxes of '{}'", self.input.video.video))
    }

    fn encode(EventResults { hot_spots, events, advice, appearance }: &EventResults) -> Result<Vec<CacheFile>> {
        Ok(vec![
            HotSpot::to_file(hot_spots)?,
            Event::to_file(events)?,
            Advice::to_file(advice)?,
            <Appearance as ResultRow<Self>>::to_file(appearance)?,
        ])
    }
}

impl EventAnalysis {
    /// Those of `videos` in which a frame has no boxes, not even an empty list.
    pub async fn partly_labelled(snapshot: &Snapshot, column: &str, videos: &HashSet<&str>) -> Result<Vec<String>> {
        let labelled = labelled_frames(snapshot, column).await?;
        let lacks = |video: &&Video| labelled.get(video.video.as_str()).is_none_or(|&frames| frames < video.frames);
        let wanted = snapshot.videos().await?.values().filter(|video| videos.contains(video.video.as_str()));
        Ok(wanted.filter(lacks).map(|video| video.video.clone()).collect())
    }

    /// Measures the hot spots segment by segment, and then links them into events.
    async fn find_events(&self, store: &Store) -> Result<EventResults> {
        let video = Arc::new(self.input.video.clone());
        let selection = video.selection()?;
        let box_schema = self.cell_schema();
        let image_schema = slice::single_column_schema(slice::IMAGE, image::borrowed_type());
        let used = (0..video.frames).filter(|&frame| selection.uses(frame)).collect_vec();
        let sampled = spread(used.len(), SAMPLED_FRAMES).map(|i| used[i]).collect_vec();
        let mut hot_spots = Vec::new();
        let mut textures = Vec::new();
        let mut doubts = Vec::new();
        let mut checked = Vec::new();
        let mut view = FieldOfView { width: video.width.into(), height: video.height.into(), excluded: vec![] };
        for slice in &self.input.slices {
            let (stamps, cells) =
                futures::try_join!(segment::read_stamps(store, &slice.segment), slice.read(store, &box_schema))?;
            let corrections = slice.read_corrections(store, &self.input.column).await?.unwrap_or_default();
            checked.extend(slice.frames().zip(corrections).filter(|(_, own)| own.is_some()).map(|(frame, _)| frame));
            let mut frames = Vec::new();
            for (row, (frame, stamp)) in slice.frames().zip(&stamps).enumerate() {
                let cell = boxes::get(cells.column(0), row)?.filter(|_| selection.uses(frame));
                view.excluded.extend((!selection.uses(frame)).then_some(stamp.tick));
                let in_view = |found: &Detection| {
                    let centre = found.rect.clipped(video.width as u32, video.height as u32).centre();
                    !found.crowd && selection.view.contains(centre, 0.0)
                };
                let mut boxes = cell.iter().flatten().filter(|found| in_view(found)).cloned().collect_vec();
                doubts.extend(cell.map(|_| (frame, events::doubt(&boxes))));
                boxes.retain(|found| found.confidence() >= self.min_score);
                ensure!(boxes.len() <= MAX_HOT_SPOTS, "frame {frame} is past the limit of {MAX_HOT_SPOTS} hot spots");
                let time = FrameTime { frame, tick: stamp.tick, time_s: slice.timing.time_s(stamp) };
                frames.push(FrameToMeasure { row, time, boxes, is_sampled: sampled.contains(&frame) });
            }
            frames.retain(|frame| frame.is_sampled || !frame.boxes.is_empty());
            if !frames.is_empty() {
                let images = slice.read(store, &image_schema).await?.column(0).clone();
                let video = video.clone();
                let measure =
                    move || frames.par_iter().map(|frame| frame.measure(&video, &images)).collect::<Result<Vec<_>>>();
                for (spots, texture) in tokio::task::spawn_blocking(measure).await?? {
                    hot_spots.extend(spots);
                    textures.extend(texture);
                }
            }
        }
        let link = move || {
            let events = events::find(&mut hot_spots, &view);
            let advice = events::advise(&video.video, &doubts, &checked);
            let appearance = shift::appearance(&textures, &hot_spots, &doubts);
            EventResults { hot_spots, events, advice, appearance }
        };
        Ok(tokio::task::spawn_blocking(link).await?)
    }
}

impl FrameToMeasure {
    /// The frame's hot spots, and its texture if it is sampled. `images` are those of its segment.
    fn measure(&self, video: &Video, images: &ArrayRef) -> Result<(Vec<HotSpot>, Option<Texture>)> {
        let image = image::get(images, self.row)?.context("no image")?;
        let calibration = video.calibration()?;
        let spot = |found| HotSpot::new(&video.video, self.time, found, &image, calibration);
        let spots = self.boxes.iter().map(spot).try_collect()?;
        Ok((spots, self.is_sampled.then(|| texture::measure(&image)).flatten()))
    }
}

/// How many frames of each video have a value in a column.
pub async fn labelled_frames<'a>(snapshot: &'a Snapshot, column: &str) -> Result<HashMap<&'a str, i64>> {
    let sidecars = snapshot.sidecars(column).await?.values().filter(|sidecar| sidecar.filled() > 0);
    Ok(sidecars.map(|sidecar| (sidecar.video.as_str(), sidecar.filled())).into_grouping_map().sum())
}

impl ResultRow<EventAnalysis> for HotSpot {
    const TABLE: &str = "hot_spots";

    fn take(results: EventResults) -> Vec<Self> {
        results.hot_spots
    }
}

impl ResultRow<EventAnalysis> for Event {
    const TABLE: &str = "events";

    fn take(results: EventResults) -> Vec<Self> {
        results.events
    }
}

impl ResultRow<EventAnalysis> for Advice {
    const TABLE: &str = "advice";

    fn take(results: EventResults) -> Vec<Self> {
        results.advice
    }
}

impl ResultRow<EventAnalysis> for Appearance {
    const TABLE: &str = "look";

    fn take(results: EventResults) -> Vec<Self> {
        results.appearance
    }
}
