//! Reads single frames, and whole videos' tracks and events, and keeps the latest in memory. Entries are found by their
//! content, so one reader serves all versions of a lake.

use super::fragments::ShotFragments;
use super::memo::Memo;
use super::objects::{VideoEvents, VideoTracks};
use crate::tables::analysis::{EventAnalysis, Group, TrackAnalysis, VideoAnalysis};
use crate::tables::slice::{self, Slice};
use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use framelake_analysis::boxes::{DEFAULT_MIN_SCORE, Detection};
use framelake_analysis::image::Image;
use framelake_analysis::mask::Mask;
use framelake_analysis::measure::Track;
use framelake_lake::cells::{boxes, image, mask};
use framelake_lake::{Snapshot, Store, hash_of};
use itertools::Itertools;
use std::sync::Arc;

pub struct Reader {
    /// One column of one segment, which is a file of consecutive frames.
    segments: Memo<RecordBatch>,
    tracks: Memo<VideoTracks>,
    events: Memo<VideoEvents>,
    /// The fragments of each video of a group.
    fragments: Memo<Vec<Arc<ShotFragments>>>,
}

impl Reader {
    /// A reader that keeps about this many MiB of each of frames, tracks, events and fragments.
    pub fn new(mib: u64) -> Self {
        Self {
            segments: Memo::new(mib, RecordBatch::get_array_memory_size),
            tracks: Memo::new(mib, VideoTracks::bytes),
            events: Memo::new(mib, VideoEvents::bytes),
            fragments: Memo::new(mib, |shots| shots.iter().map(|shot| size_of_val(&shot.fragments[..])).sum()),
        }
    }

    pub async fn image(&self, snapshot: &Snapshot, video: &str, frame: i64) -> Result<Image> {
        let (images, row) = self.cell(snapshot, video, frame, slice::IMAGE, image::borrowed_type()).await?;
        tokio::task::spawn_blocking(move || image::get(&images, row)?.context("no image")).await?
    }

    pub async fn time_s(&self, snapshot: &Snapshot, video: &str, frame: i64) -> Result<Option<f64>> {
        let (times, row) = self.cell(snapshot, video, frame, "time_s", DataType::Float64).await?;
        Ok(times.is_valid(row).then(|| times.as_primitive::<Float64Type>().value(row)))
    }

    pub async fn mask(&self, snapshot: &Snapshot, column: &str, video: &str, frame: i64) -> Result<Option<Mask>> {
        let (masks, row) = self.cell(snapshot, video, frame, column, mask::data_type()).await?;
        mask::get(&masks, row)
    }

    pub async fn boxes(
        &self,
        snapshot: &Snapshot,
        column: &str,
        video: &str,
        frame: i64,
    ) -> Result<Option<Vec<Detection>>> {
        let (cells, row) = self.cell(snapshot, video, frame, column, boxes::data_type()).await?;
        boxes::get(&cells, row)
    }

    /// A video's tracks in a column of masks. It is tracked now if the lake's cache lacks them.
    pub async fn tracks(&self, snapshot: &Snapshot, column: &str, video: &str) -> Result<Arc<VideoTracks>> {
        let analysis: TrackAnalysis = analysis_of(snapshot, column, (), video).await?;
        let key = hash_of(&(analysis.key()?, analysis.input.video.shot_settings()));
        self.tracks.get(key, VideoTracks::read(&snapshot.store, &analysis)).await
    }

    /// A video's thermal events in a column of boxes.
    pub async fn events(&self, snapshot: &Snapshot, column: &str, video: &str) -> Result<Arc<VideoEvents>> {
        let analysis: EventAnalysis = analysis_of(snapshot, column, DEFAULT_MIN_SCORE, video).await?;
        self.events.get(analysis.key()?, VideoEvents::read(&snapshot.store, &analysis)).await
    }

    /// The fragments of each of a group's videos.
    pub async fn fragments(&self, store: &Store, group: &Group<'_, TrackAnalysis>) -> Result<Vec<Arc<ShotFragments>>> {
        let identity = |member: &TrackAnalysis| anyhow::Ok((member.key()?, member.input.video.shot_settings()));
        let identities: Vec<_> = group.members.iter().map(identity).try_collect()?;
        let read = async {
            let tracks = group.members.iter().zip(group.rows::<Track>(store, |_| ()).await?);
            tracks.map(|(member, own)| ShotFragments::new(&member.input.video, &own).map(Arc::new)).collect()
        };
        Ok(self.fragments.get(hash_of(&identities), read).await?.to_vec())
    }

    /// A column's values in the segment that has a frame, and the frame's row in them.
    async fn cell(
        &self,
        snapshot: &Snapshot,
        video: &str,
        frame: i64,
        column: &str,
        data_type: DataType,
    ) -> Result<(ArrayRef, usize)> {
        let last = snapshot.video(video).await?.frames - 1;
        let schema = slice::single_column_schema(column, data_type);
        let slices = Slice::list(snapshot, &schema, |name| name == video).await?;
        let slice = slices.iter().find(|slice| slice.frames().contains(&frame));
        let slice = slice.with_context(|| format!("'{video}' has no frame {frame}: its frames are 0 to {last}"))?;
        let key = hash_of(&(slice, column, schema.field(0).data_type().to_string()));
        let batch = self.segments.get(key, slice.read(&snapshot.store, &schema)).await?;
        Ok((batch.column(0).clone(), (frame - slice.segment.first_frame) as usize))
    }
}

async fn analysis_of<A: VideoAnalysis>(
    snapshot: &Snapshot,
    column: &str,
    parameters: A::Parameters,
    video: &str,
) -> Result<A> {
    snapshot.video(video).await?;
    let mut analyses = A::list(snapshot, column, parameters, |name| name == video).await?;
    analyses.pop().with_context(|| format!("the video '{video}' has no frames"))
}
