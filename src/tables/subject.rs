//! Measures one video, or takes the result from the cache.

use super::kept::{self, File, Rows, to_file};
use super::slice::{self, Slice};
use anyhow::{Context, Result, ensure};
use framelake_analysis::measure::{self, Doubt, Frame, Measured, Shot, Sighting, Track};
use framelake_lake::cells::mask;
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, Store, hash_of, segment};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// The most regions in one video. Tracking holds them all.
const MAX_REGIONS: usize = 4_000_000;

/// Rows that are kept in pixels, and get their physical units as they are read.
pub trait Calibrated: Rows<Measured> {
    fn calibrate(&mut self, _: &Video) {}
}

impl Rows<Measured> for Sighting {
    const NAME: &str = "sightings";

    fn of(measured: Measured) -> Vec<Self> {
        measured.sightings
    }
}

impl Calibrated for Sighting {}

impl Rows<Measured> for Doubt {
    const NAME: &str = "doubts";

    fn of(measured: Measured) -> Vec<Self> {
        measured.doubts
    }
}

impl Calibrated for Doubt {}

impl Rows<Measured> for Track {
    const NAME: &str = "tracks";

    fn of(measured: Measured) -> Vec<Self> {
        measured.tracks
    }
}

impl Calibrated for Track {
    fn calibrate(&mut self, video: &Video) {
        Self::calibrate(self, video.mm_per_px);
    }
}

impl Rows<Measured> for Shot {
    const NAME: &str = "shot";

    fn of(measured: Measured) -> Vec<Self> {
        vec![measured.shot]
    }
}

impl Calibrated for Shot {
    fn calibrate(&mut self, video: &Video) {
        Self::calibrate(self, video.mm_per_px, video.pellet_mm3());
    }
}

/// One video with one column of masks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subject {
    pub video: Video,
    pub column: String,
    pub slices: Vec<Slice>,
}

impl Subject {
    pub async fn list(snapshot: &Snapshot, column: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<Self>> {
        slice::check_masks(snapshot, column, "measuring")?;
        let (videos, slices) =
            (snapshot.videos().await?, Slice::list(snapshot, &slice::only(column, mask::data_type()), wanted).await?);
        let subject = |slices: &[Slice]| Self {
            video: videos[&slices[0].segment.video].clone(),
            column: column.into(),
            slices: slices.to_vec(),
        };
        Ok(slices.chunk_by(|a, b| a.segment.video == b.segment.video).map(subject).collect())
    }

    /// The scale and the pellet are not in it, since they are applied afterwards.
    pub(super) fn key(&self) -> Result<String> {
        let files = |slice: &Slice| {
            let (mask, correction) = (slice.sidecars.get(&self.column), slice.corrections.get(&self.column));
            [Some(&slice.segment.stamps), mask, correction]
                .map(|file| file.map(|f| (f.hash.clone(), f.first_row, f.rows)))
        };
        let (video, revisions) = (&self.video, (measure::REVISION, framelake_analysis::track::REVISION));
        Ok(hash_of(&(
            revisions,
            &video.video,
            &video.timing,
            video.selection()?,
            self.slices.iter().map(files).collect_vec(),
        )))
    }

    pub async fn rows<T: Calibrated>(&self, store: &Store) -> Result<Vec<T>> {
        let mut rows: Vec<T> = kept::rows(store, &self.key()?, self.measure(store)).await?;
        rows.iter_mut().for_each(|row| row.calibrate(&self.video));
        Ok(rows)
    }

    pub async fn shot(&self, store: &Store) -> Result<Shot> {
        self.rows(store).await?.pop().context("a video has no summary")
    }

    async fn measure(&self, store: &Store) -> Result<(Measured, Vec<File>)> {
        let (name, selection, schema) =
            (self.video.video.clone(), self.video.selection()?, slice::only(&self.column, mask::data_type()));
        let (mut frames, mut sightings) = (Vec::new(), Vec::new());
        let mut problems = None;
        for slice in &self.slices {
            let (stamps, masks, corrected) = futures::try_join!(
                segment::read_stamps(store, &slice.segment),
                slice.read(store, &schema),
                slice.read_corrections(store, &self.column)
            )?;
            ensure!(slice.segment.first_frame == frames.len() as i64, "the index lacks frames of '{name}'");
            for (row, (number, stamp)) in slice.frames().zip(&stamps).enumerate() {
                let mut frame =
                    Frame::new(number, stamp.tick, slice.timing.time_s(stamp), stamp.exposure_s, &selection);
                frame.corrected = corrected.as_ref().is_some_and(|masks| masks.is_valid(row));
                if problems.is_none()
                    && let Some(mask) = mask::get(masks.column(0), row)?
                {
                    let size = (mask.width as i32, mask.height as i32);
                    ensure!(
                        size == (self.video.width, self.video.height),
                        "the masks of '{name}' are not the size of its frames"
                    );
                    frame.observe(&name, &mask, &selection, &mut sightings);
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
        let measure = move || {
            let mut measured = measure::measure(&name, &mut frames, sightings, selection.view);
            measured.shot.problems = problems;
            tracing::debug!("tracked '{name}'");
            let Measured { sightings, tracks, doubts, shot } = &measured;
            let files =
                vec![to_file(sightings)?, to_file(tracks)?, to_file(doubts)?, to_file(std::slice::from_ref(shot))?];
            Ok((measured, files))
        };
        tokio::task::spawn_blocking(measure).await?
    }
}

/// Those of `videos` in which a frame that is to be measured has no mask.
pub async fn partly_labelled(snapshot: &Snapshot, column: &str, videos: &HashSet<&str>) -> Result<Vec<String>> {
    let sidecars = snapshot.sidecars(column).await?;
    let mut names = Vec::new();
    for subject in Subject::list(snapshot, column, |video| videos.contains(video)).await? {
        let labelled = |slice: &Slice| sidecars.get(&(slice.segment.video.clone(), slice.segment.first_frame));
        let labelled: i64 = subject.slices.iter().filter_map(labelled).map(|sidecar| sidecar.filled()).sum();
        // Gaps may have been excluded or corrected, which only the video's summary knows.
        let untouched = labelled == 0 && subject.slices.iter().all(|slice| slice.corrections.is_empty());
        if untouched || (labelled < subject.video.frames && !subject.shot(&snapshot.store).await?.complete) {
            names.push(subject.video.video);
        }
    }
    Ok(names)
}
