//! Reads the frames of an export for the writers of all formats, one segment (a file of consecutive frames) at a time.

use crate::progress::Progress;
use crate::tables::slice::Slice;
use crate::transfer::matching::FrameId;
use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use framelake_lake::Snapshot;
use std::collections::HashSet;

/// The counts of a finished export.
#[derive(Default)]
pub struct Exported {
    pub frames: usize,
    /// Frames that were left out because the column is NULL there.
    pub unlabelled: usize,
}

/// The frames to export. The exported column is the first of `columns`, and an overlay's image is the last.
pub struct FrameSource<'a> {
    pub snapshot: &'a Snapshot,
    pub columns: SchemaRef,
    pub videos: &'a HashSet<String>,
    /// The only frames wanted, or None for all frames of `videos`.
    pub frames: Option<HashSet<FrameId>>,
    pub progress: &'a Progress,
}

/// One segment's part of an export.
pub struct SegmentRows<'a> {
    pub video: &'a str,
    pub batch: RecordBatch,
    /// Each wanted frame that has a value, as its row in `batch` and its frame number.
    pub rows: Vec<(usize, i64)>,
}

impl FrameSource<'_> {
    /// Calls `write` for each segment that has wanted frames, in order, and counts the frames.
    pub async fn for_each_segment(&self, mut write: impl FnMut(&SegmentRows<'_>) -> Result<()>) -> Result<Exported> {
        let slices = Slice::list(self.snapshot, &self.columns, |video| self.videos.contains(video)).await?;
        self.progress.set_total(slices.iter().map(|slice| slice.segment.frames() as u64).sum());
        let mut exported = Exported::default();
        for slice in &slices {
            let video = &slice.segment.video;
            let is_wanted =
                |frame: i64| self.frames.as_ref().is_none_or(|frames| frames.contains(&(video.clone(), frame)));
            let wanted: Vec<(usize, i64)> = slice.frames().enumerate().filter(|&(_, frame)| is_wanted(frame)).collect();
            if !wanted.is_empty() {
                let batch = slice.read(&self.snapshot.store, &self.columns).await?;
                let (rows, unlabelled): (Vec<_>, Vec<_>) =
                    wanted.into_iter().partition(|&(row, _)| batch.column(0).is_valid(row));
                exported.frames += rows.len();
                exported.unlabelled += unlabelled.len();
                write(&SegmentRows { video, batch, rows })?;
            }
            self.progress.advance(slice.segment.frames() as u64);
        }
        Ok(exported)
    }
}
