//! Reads one source video, and uploads the segments (files of consecutive frames) that the lake lacks. Nothing is
//! committed here. A video's `content` is the hash of its frames.

use super::growth::{self, Growth};
use super::options::VideoSource;
use super::outcome::StillChanging;
use super::segmenting::{SourceSummary, Upload, content_of, split_into_segments};
use crate::progress::Progress;
use anyhow::{Result, ensure};
use framelake_formats::video::{NegativeSample, Quantisation, Source};
use framelake_lake::entries::{Segment, Tombstone, Video};
use framelake_lake::{Snapshot, StoreFailure, Writer, cache, hash_of};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::Path;

/// The name of a marker in the cache, which says that a job has read these files before and could not ingest them.
const REFUSED: &str = "refused";
/// How many of the folders above a source file are recorded with its video.
const KEPT_FOLDERS: usize = 4;

/// A video that has been read and uploaded, and waits for a commit.
pub struct StagedVideo {
    pub source: Source,
    pub video: Video,
    /// The uploaded segments: none if the video's name is taken, and only the new ones if it has grown at its end.
    pub segments: Vec<Segment>,
    /// How the source extends a stored video, with that video's content.
    pub growth: Option<(Growth, String)>,
    /// The content of a removed video of the same name, if the source begins with that video's frames.
    pub removed_part: Option<String>,
    pub notes: Vec<String>,
}

/// Reads one source from end to end, once or twice: to hash its frames, and to upload them.
struct SourceReader<'a> {
    writer: &'a Writer,
    input: &'a VideoSource,
    /// The videos that a job must leave out.
    removed: &'a BTreeMap<String, Tombstone>,
    quantisation: Quantisation,
    progress: &'a Progress,
}

/// Stages one source against the version `start`, and marks a job's source in the cache if it cannot be ingested.
pub async fn read(
    writer: &Writer,
    start: &Snapshot,
    removed: &BTreeMap<String, Tombstone>,
    input: VideoSource,
    quantisation: Quantisation,
    progress: &Progress,
) -> Result<StagedVideo> {
    let mut reader = SourceReader { writer, input: &input, removed, quantisation, progress };
    let key = input.origin.as_ref().map(hash_of);
    let was_refused = match &key {
        Some(key) => cache::get(writer.store(), key, REFUSED).await.is_some(),
        None => false,
    };
    let mut outcome = reader.read(start, was_refused).await;
    if outcome.as_ref().is_err_and(|error| error.is::<NegativeSample>()) && !reader.is_stream() {
        reader.quantisation.is_signed = true;
        outcome = reader.read(start, was_refused).await;
    }
    if let (Err(error), Some(key)) = (&outcome, &key)
        && !error.is::<StoreFailure>()
    {
        cache::put(writer.store(), key, REFUSED, &[]).await;
    }
    outcome
}

impl SourceReader<'_> {
    fn is_stream(&self) -> bool {
        matches!(self.input.source, Source::Stream(..))
    }

    /// Stages the source. One that may need no upload is first only hashed. `was_refused` says that a job has failed to
    /// ingest these files before.
    async fn read(&self, start: &Snapshot, was_refused: bool) -> Result<StagedVideo> {
        let Some(stored) = start.videos().await?.get(&self.input.name).filter(|_| !self.is_stream()) else {
            let namesakes = self.removed.values().filter(|removed| removed.video == self.input.name);
            let lengths = namesakes.map(|removed| removed.frames as usize).unique().collect_vec();
            if was_refused || !lengths.is_empty() {
                let (hashed, _) = self.pass(None).await?;
                for frames in lengths {
                    let content = content_of(hashed.digests.iter().take(frames).cloned())?;
                    if self.removed.contains_key(&content) {
                        return Ok(StagedVideo { removed_part: Some(content), ..self.outcome(hashed, vec![]) });
                    }
                }
            }
            let (summary, segments) = self.pass(Some(0)).await?;
            return Ok(self.outcome(summary, segments));
        };
        let (hashed, _) = self.pass(None).await?;
        let Some(growth) = growth::find(start, stored, &hashed.digests).await? else {
            return Ok(self.outcome(hashed, vec![]));
        };
        if growth == Growth::Renumbered {
            let path = self.input.source.path().display().to_string();
            growth::check_renumbering(start, stored).await.map_err(|error| error.context(path))?;
        }
        let first_new = if growth == Growth::AtTheEnd { stored.frames } else { 0 };
        let (summary, segments) = self.pass(Some(first_new)).await?;
        ensure!(summary.content == hashed.content, StillChanging(self.input.source.path().into()));
        Ok(StagedVideo { growth: Some((growth, stored.content.clone())), ..self.outcome(summary, segments) })
    }

    /// Goes through the source once, and uploads its frames from `first_uploaded` on. With None, it only hashes them.
    async fn pass(&self, first_uploaded: Option<i64>) -> Result<(SourceSummary, Vec<Segment>)> {
        let path = self.input.source.path();
        let state = || {
            let file = path.metadata().ok().filter(|file| file.is_file())?;
            Some((file.len(), file.modified().ok()))
        };
        let before = state();
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let upload = first_uploaded.zip(Some(sender)).map(|(first_frame, segments)| Upload { first_frame, segments });
        let source = self.input.source.clone();
        let progress = self.progress.clone();
        let quantisation = self.quantisation;
        let segmenting_task =
            tokio::task::spawn_blocking(move || split_into_segments(&source, quantisation, upload, &progress));
        let mut segments = Vec::new();
        while let Some(segment) = receiver.recv().await {
            segments.push(segment.store(self.writer, &self.input.name).await?);
        }
        // A panic in a decoder is that file's failure too.
        let summary = segmenting_task.await.unwrap_or_else(|panic| Err(panic.into()));
        ensure!(state() == before, StillChanging(path.into()));
        Ok((summary.map_err(|error| error.context(path.display().to_string()))?, segments))
    }

    /// The staged video for a finished pass.
    fn outcome(&self, summary: SourceSummary, segments: Vec<Segment>) -> StagedVideo {
        let SourceSummary { shape, frames, content, timing, pixel_aspect, notes, .. } = summary;
        let path = self.input.source.path();
        let video = Video {
            video: self.input.name.clone(),
            campaign: None,
            frames,
            width: shape.width as i32,
            height: shape.height as i32,
            channels: shape.channels.into(),
            bit_depth: shape.bit_depth.into(),
            content,
            source: path.file_name().unwrap_or_default().to_string_lossy().into(),
            folder: folder_of(path).filter(|_| !self.is_stream()),
            timing,
            mm_per_px: None,
            pixel_aspect,
            metadata: vec![],
            from_sheet: vec![],
            origins: self.input.origin.iter().cloned().collect(),
        };
        StagedVideo { source: self.input.source.clone(), video, segments, growth: None, removed_part: None, notes }
    }
}

/// The last few names in the path of the folder that holds `source`.
fn folder_of(source: &Path) -> Option<String> {
    let folder = std::path::absolute(source).ok()?.parent()?.canonicalize().ok()?;
    Some(folder.iter().skip(1).map(|name| name.to_string_lossy()).tail(KEPT_FOLDERS).join("/"))
}
