//! The analysis of a column of masks: it splits them into regions, tracks those, and measures the tracks.
//!
//! A sighting is one region in one frame, and a shot is one video's summary. The video is read by slices, each of which
//! is one segment (a file of consecutive frames) with its sidecars (the files of a column's values).

use super::cache::CacheFile;
use super::video_analysis::{ResultRow, VideoAnalysis, VideoColumn};
use crate::tables::slice::Slice;
use anyhow::{Context, Result, ensure};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use framelake_analysis::measure::{self, Doubt, Frame, Measured, Measuring, Shot, ShotSettings, Sighting, Track};
use framelake_lake::cells::{image, mask};
use framelake_lake::metadata::ACCEPT_SHOT;
use framelake_lake::{Entry, FileRef, Snapshot, Store, hash_of, segment};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use tokio::task::spawn_blocking;

/// The most regions in one video. Tracking holds them all in memory.
const MAX_REGIONS: usize = 4_000_000;

/// The tracking and measuring of one video's fragments.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TrackAnalysis {
    pub input: VideoColumn,
}

/// What the tracker is given of a video.
struct Observations {
    frames: Vec<Frame>,
    sightings: Vec<Sighting>,
    /// Why the sightings were dropped, if they were.
    problems: Option<String>,
}

#[async_trait]
impl VideoAnalysis for TrackAnalysis {
    type Parameters = ();
    type Results = Measured;
    const CELL_TYPE: fn() -> DataType = mask::data_type;
    const PURPOSE: &str = "measuring";

    fn new(input: VideoColumn, (): ()) -> Self {
        Self { input }
    }

    fn input(&self) -> &VideoColumn {
        &self.input
    }

    /// The cache key. The scale, the pellet and the user's acceptance are no part of it, since they are applied as rows
    /// are read.
    fn key(&self) -> Result<String> {
        let VideoColumn { video, column, slices } = &self.input;
        let identity = |file: &FileRef| (file.hash.clone(), file.first_row, file.rows);
        let files = |slice: &Slice| {
            [Some(&slice.segment.stamps), slice.sidecars.get(column), slice.corrections.get(column)]
                .map(|file| file.map(identity))
        };
        let revisions = (measure::REVISION, framelake_analysis::track::REVISION);
        Ok(hash_of(&(
            revisions,
            &video.video,
            &video.content,
            &video.timing,
            video.selection()?,
            slices.iter().map(files).collect_vec(),
        )))
    }

    async fn compute(&self, store: &Store) -> Result<Measured> {
        let name = self.input.video.video.clone();
        let selection = self.input.video.selection()?;
        let Observations { frames, sightings, problems } = self.observe(store).await?;
        let mut measuring = spawn_blocking(move || Measuring::new(frames, sightings, &selection)).await?;
        let wanted = measuring.wanted_frames();
        for slice in &self.input.slices {
            let numbers =
                wanted.iter().copied().filter(|&number| slice.frames().contains(&(number as i64))).collect_vec();
            if numbers.is_empty() {
                continue;
            }
            let first = slice.segment.first_frame as usize;
            let pixels = store.fetch(&slice.segment.pixels).await?;
            let inspect = move || {
                let images = segment::images(&pixels)?;
                for number in numbers {
                    measuring.inspect(number, &image::get(&images, number - first)?.context("no image")?);
                }
                anyhow::Ok(measuring)
            };
            measuring = spawn_blocking(inspect).await?.with_context(|| format!("video '{name}'"))?;
        }
        let finish = move || {
            let mut measured = measuring.finish(&name);
            measured.shot.problems = problems.or(measured.shot.problems);
            tracing::debug!("tracked '{name}'");
            measured
        };
        Ok(spawn_blocking(finish).await?)
    }

    fn encode(Measured { sightings, tracks, doubts, shot }: &Measured) -> Result<Vec<CacheFile>> {
        let shots = std::slice::from_ref(shot);
        Ok(vec![Sighting::to_file(sightings)?, Track::to_file(tracks)?, Doubt::to_file(doubts)?, Shot::to_file(shots)?])
    }
}

/// Says why a shot gives no figures and no fragments, if a problem or its user withholds them.
pub fn warning_about(shot: &Shot) -> Option<String> {
    let video = &shot.video;
    if shot.accepted == Some(false) {
        return Some(format!("the shot '{video}' is left out of fragments and has no figures, since {ACCEPT_SHOT}=no"));
    }
    let problems = shot.problems.as_ref()?;
    match shot.quality {
        None => Some(format!("the video '{video}' has no tracks, since {problems}")),
        Some(_) if shot.left_out => Some(format!(
            "the shot '{video}' is bad, so it is left out of fragments and has no figures ({problems}). To count it, set {ACCEPT_SHOT}=yes"
        )),
        Some(_) => None,
    }
}

impl TrackAnalysis {
    /// The video's row of `shots`.
    pub async fn shot(&self, store: &Store) -> Result<Shot> {
        self.rows(store).await?.pop().context("a video has no summary")
    }

    /// Those of `videos` in which a frame that is to be measured has no mask.
    pub async fn partly_labelled(snapshot: &Snapshot, column: &str, videos: &HashSet<&str>) -> Result<Vec<String>> {
        let sidecars = snapshot.sidecars(column).await?;
        let mut names = Vec::new();
        for analysis in Self::list(snapshot, column, (), |video| videos.contains(video)).await? {
            let VideoColumn { video, slices, .. } = &analysis.input;
            let own = slices.iter().filter_map(|slice| sidecars.get(&slice.segment.key()));
            let labelled: i64 = own.map(|sidecar| sidecar.filled()).sum();
            let untouched = labelled == 0 && slices.iter().all(|slice| slice.corrections.is_empty());
            // Gaps may have been excluded or corrected, which only the video's summary knows.
            if untouched || (labelled < video.frames && !analysis.shot(&snapshot.store).await?.complete) {
                names.push(video.video.clone());
            }
        }
        Ok(names)
    }

    /// Reads the masks and splits them into regions. Past `MAX_REGIONS`, all frames count as unlabelled.
    async fn observe(&self, store: &Store) -> Result<Observations> {
        let VideoColumn { video, column, slices } = &self.input;
        let name = &video.video;
        let selection = video.selection()?;
        let schema = self.cell_schema();
        let mut frames = Vec::new();
        let mut sightings = Vec::new();
        let mut problems = None;
        for slice in slices {
            let (stamps, masks, corrected) = futures::try_join!(
                segment::read_stamps(store, &slice.segment),
                slice.read(store, &schema),
                slice.read_corrections(store, column)
            )?;
            ensure!(slice.segment.first_frame == frames.len() as i64, "the index lacks frames of '{name}'");
            for (row, (number, stamp)) in slice.frames().zip(&stamps).enumerate() {
                let mut frame =
                    Frame::new(number, stamp.tick, slice.timing.time_s(stamp), stamp.exposure_s, &selection);
                frame.corrected = corrected.as_ref().is_some_and(|rows| rows[row].is_some());
                if problems.is_none()
                    && let Some(mask) = mask::get(masks.column(0), row)?
                {
                    let size = (mask.width as i32, mask.height as i32);
                    ensure!(
                        size == (video.width, video.height),
                        "the masks of '{name}' are not the size of its frames"
                    );
                    frame.observe(name, &mask, &selection, &mut sightings);
                }
                frames.push(frame);
                if sightings.len() > MAX_REGIONS {
                    problems = Some(format!(
                        "its masks have more than {MAX_REGIONS} regions, which is the limit for tracking: remove their noise, or give it a window or a roi"
                    ));
                    sightings = Vec::new();
                    for frame in &mut frames {
                        *frame = Frame::new(frame.frame, frame.tick, frame.time_s, frame.exposure_s, &selection);
                    }
                }
            }
        }
        Ok(Observations { frames, sightings, problems })
    }
}

impl ResultRow<TrackAnalysis> for Sighting {
    const TABLE: &str = "sightings";

    fn take(results: Measured) -> Vec<Self> {
        results.sightings
    }
}

impl ResultRow<TrackAnalysis> for Doubt {
    const TABLE: &str = "doubts";

    fn take(results: Measured) -> Vec<Self> {
        results.doubts
    }
}

impl ResultRow<TrackAnalysis> for Track {
    const TABLE: &str = "tracks";

    fn take(results: Measured) -> Vec<Self> {
        results.tracks
    }

    fn calibrate(&mut self, settings: ShotSettings) {
        Self::calibrate(self, settings);
    }
}

impl ResultRow<TrackAnalysis> for Shot {
    const TABLE: &str = "shot";

    fn take(results: Measured) -> Vec<Self> {
        vec![results.shot]
    }

    fn calibrate(&mut self, settings: ShotSettings) {
        Self::calibrate(self, settings);
    }
}
