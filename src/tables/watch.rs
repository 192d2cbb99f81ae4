//! Finds the hot spots and events of one video with one column of boxes, or takes them from the cache.

use super::background::spread;
use super::kept::{self, File, Rows, to_file};
use super::slice::{self, Slice};
use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;
use framelake_analysis::boxes::Detection;
use framelake_analysis::events::shift::{self, Appearance};
use framelake_analysis::events::{self, Advice, Event, FieldOfView, FrameTime, HotSpot, MAX_HOT_SPOTS};
use framelake_analysis::image::texture;
use framelake_lake::cells::{boxes, image};
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, Store, hash_of, rows, segment};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A video's texture is that of this many frames, from all through it.
const SAMPLED_FRAMES: usize = 9;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Table {
    HotSpots,
    Events,
    Advice,
}

pub struct Watched {
    hot_spots: Vec<HotSpot>,
    events: Vec<Event>,
    advice: Vec<Advice>,
    look: Vec<Appearance>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Watch {
    pub video: Video,
    column: String,
    least_score: f64,
    pub slices: Vec<Slice>,
}

/// A frame whose pixels are needed: for its hot spots, for its texture, or for both.
struct Due {
    row: usize,
    moment: FrameTime,
    boxes: Vec<Detection>,
    is_sampled: bool,
}

type Texture = [f64; texture::NAMES.len()];

impl Rows<Watched> for HotSpot {
    const NAME: &str = "hot_spots";

    fn of(watched: Watched) -> Vec<Self> {
        watched.hot_spots
    }
}

impl Rows<Watched> for Event {
    const NAME: &str = "events";

    fn of(watched: Watched) -> Vec<Self> {
        watched.events
    }
}

impl Rows<Watched> for Advice {
    const NAME: &str = "advice";

    fn of(watched: Watched) -> Vec<Self> {
        watched.advice
    }
}

impl Rows<Watched> for Appearance {
    const NAME: &str = "look";

    fn of(watched: Watched) -> Vec<Self> {
        watched.look
    }
}

impl Table {
    pub fn fields(self) -> Fields {
        match self {
            Self::HotSpots => rows::fields::<HotSpot>(),
            Self::Events => rows::fields::<Event>(),
            Self::Advice => rows::fields::<Advice>(),
        }
    }

    pub async fn rows(self, watch: &Watch, store: &Store) -> Result<RecordBatch> {
        match self {
            Self::HotSpots => rows::to_batch(&watch.rows::<HotSpot>(store).await?),
            Self::Events => rows::to_batch(&watch.rows::<Event>(store).await?),
            Self::Advice => rows::to_batch(&watch.rows::<Advice>(store).await?),
        }
    }
}

impl Watch {
    pub async fn list(
        snapshot: &Snapshot,
        column: &str,
        least_score: f64,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>> {
        slice::check_cells(snapshot, column, &boxes::data_type(), "finding events")?;
        let (videos, slices) =
            (snapshot.videos().await?, Slice::list(snapshot, &slice::only(column, boxes::data_type()), wanted).await?);
        let watch = |slices: &[Slice]| Self {
            video: videos[&slices[0].segment.video].clone(),
            column: column.into(),
            least_score,
            slices: slices.to_vec(),
        };
        Ok(slices.chunk_by(|a, b| a.segment.video == b.segment.video).map(watch).collect())
    }

    /// The calibration is in it, since a mean temperature needs each pixel.
    pub(super) fn key(&self) -> Result<String> {
        let file =
            |slice: &Slice| slice.sidecars.get(&self.column).map(|file| (file.hash.clone(), file.first_row, file.rows));
        let (video, files) = (&self.video, self.slices.iter().map(file).collect_vec());
        let metadata = (&video.video, &video.content, &video.timing, video.selection()?, video.calibration()?);
        Ok(hash_of(&(events::REVISION, self.least_score, metadata, files)))
    }

    pub async fn rows<T: Rows<Watched>>(&self, store: &Store) -> Result<Vec<T>> {
        let rows = kept::rows(store, &self.key()?, self.watch(store)).await;
        rows.with_context(|| format!("the boxes of '{}'", self.video.video))
    }

    async fn watch(&self, store: &Store) -> Result<(Watched, Vec<File>)> {
        let (video, selection) = (Arc::new(self.video.clone()), self.video.selection()?);
        let (column, pixels) =
            (slice::only(&self.column, boxes::data_type()), slice::only(slice::IMAGE, image::borrowed_type()));
        let used = (0..video.frames).filter(|&frame| selection.uses(frame)).collect_vec();
        let sampled = spread(used.len(), SAMPLED_FRAMES).map(|i| used[i]).collect_vec();
        let (mut hot_spots, mut textures, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
        let mut film = FieldOfView { width: video.width.into(), height: video.height.into(), excluded: vec![] };
        for slice in &self.slices {
            let (stamps, cells) =
                futures::try_join!(segment::read_stamps(store, &slice.segment), slice.read(store, &column))?;
            let mut due = Vec::new();
            for (row, (frame, stamp)) in slice.frames().zip(&stamps).enumerate() {
                let cell = boxes::get(cells.column(0), row)?.filter(|_| selection.uses(frame));
                film.excluded.extend((!selection.uses(frame)).then_some(stamp.tick));
                let in_view = |found: &Detection| {
                    let centre = found.rect.clipped(video.width as u32, video.height as u32).centre();
                    !found.crowd && selection.view.holds(centre, 0.0)
                };
                let mut boxes = cell.iter().flatten().filter(|found| in_view(found)).cloned().collect_vec();
                doubts.extend(cell.map(|_| (frame, events::doubt(&boxes))));
                boxes.retain(|found| found.confidence() >= self.least_score);
                ensure!(boxes.len() <= MAX_HOT_SPOTS, "frame {frame} is past the limit of {MAX_HOT_SPOTS} hot spots");
                let moment = FrameTime { frame, tick: stamp.tick, time_s: slice.timing.time_s(stamp) };
                due.push(Due { row, moment, boxes, is_sampled: sampled.contains(&frame) });
            }
            due.retain(|due| due.is_sampled || !due.boxes.is_empty());
            if !due.is_empty() {
                let (images, video) = (slice.read(store, &pixels).await?.column(0).clone(), video.clone());
                let look = move || due.par_iter().map(|due| due.look(&video, &images)).collect::<Result<Vec<_>>>();
                for (spots, texture) in tokio::task::spawn_blocking(look).await?? {
                    hot_spots.extend(spots);
                    textures.extend(texture);
                }
            }
        }
        let finish = move || {
            let events = events::find(&mut hot_spots, &film);
            let (advice, look) = (events::advise(&video.video, &doubts), shift::look(&textures, &hot_spots, &doubts));
            let files = vec![to_file(&hot_spots)?, to_file(&events)?, to_file(&advice)?, to_file(&look)?];
            Ok((Watched { hot_spots, events, advice, look }, files))
        };
        tokio::task::spawn_blocking(finish).await?
    }
}

impl Due {
    fn look(&self, video: &Video, images: &ArrayRef) -> Result<(Vec<HotSpot>, Option<Texture>)> {
        let (image, calibration) = (image::get(images, self.row)?.context("no image")?, video.calibration()?);
        let spot = |found| HotSpot::new(&video.video, self.moment, found, &image, calibration);
        Ok((self.boxes.iter().map(spot).try_collect()?, self.is_sampled.then(|| texture::measure(&image)).flatten()))
    }
}

/// How many frames of each video have a cell in a column.
pub async fn labelled_frames<'a>(snapshot: &'a Snapshot, column: &str) -> Result<HashMap<&'a str, i64>> {
    let sidecars = snapshot.sidecars(column).await?.values().filter(|sidecar| sidecar.filled() > 0);
    Ok(sidecars.map(|sidecar| (sidecar.video.as_str(), sidecar.filled())).into_grouping_map().sum())
}

/// Those of `videos` in which a frame has no boxes, not even an empty list.
pub async fn partly_labelled(snapshot: &Snapshot, column: &str, videos: &HashSet<&str>) -> Result<Vec<String>> {
    let labelled = labelled_frames(snapshot, column).await?;
    let lacks = |video: &&Video| labelled.get(video.video.as_str()).is_none_or(|&frames| frames < video.frames);
    let wanted = snapshot.videos().await?.values().filter(|video| videos.contains(video.video.as_str()));
    Ok(wanted.filter(lacks).map(|video| video.video.clone()).collect())
}
