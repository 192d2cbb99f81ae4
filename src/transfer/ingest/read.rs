//! Reads one film, and uploads those of its frames that the lake lacks.

use super::cut::{Summary, Upload, content_of, cut};
use super::growth::{self, Growth};
use super::{StillChanging, VideoSource};
use crate::progress::Progress;
use anyhow::{Result, ensure};
use framelake_formats::video::Source;
use framelake_lake::entries::{Segment, Tombstone, Video};
use framelake_lake::{Snapshot, StoreFailure, Writer, cache, hash_of};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::Path;

/// The name in the cache of the sign that a job has read these files before, and could not ingest them.
const REFUSED: &str = "refused";
const KEPT_FOLDERS: usize = 4;

pub struct Read {
    pub source: Source,
    pub video: Video,
    /// None of them if its name is taken, and only the new ones if it has grown.
    pub segments: Vec<Segment>,
    /// With the content of the video that it completes.
    pub growth: Option<(Growth, String)>,
    /// The content of a removed video of its name, with which it begins.
    pub removed_part: Option<String>,
    pub notes: Vec<String>,
}

struct Reader<'a> {
    writer: &'a Writer,
    film: &'a VideoSource,
    /// The videos that a job must leave out.
    removed: &'a BTreeMap<String, Tombstone>,
    progress: &'a Progress,
}

pub async fn read(
    writer: &Writer,
    start: &Snapshot,
    removed: &BTreeMap<String, Tombstone>,
    film: VideoSource,
    progress: &Progress,
) -> Result<Read> {
    let reader = Reader { writer, film: &film, removed, progress };
    let key = film.origin.as_ref().map(hash_of);
    let was_refused = match &key {
        Some(key) => cache::get(writer.store(), key, REFUSED).await.is_some(),
        None => false,
    };
    let outcome = reader.read(start, was_refused).await;
    if let (Err(error), Some(key)) = (&outcome, &key)
        && !error.is::<StoreFailure>()
    {
        cache::put(writer.store(), key, REFUSED, &[]).await;
    }
    outcome
}

impl Reader<'_> {
    /// A film that may need no upload is first only hashed.
    async fn read(&self, start: &Snapshot, was_refused: bool) -> Result<Read> {
        let Some(stored) = start.videos().await?.get(&self.film.name) else {
            let namesakes = self.removed.values().filter(|removed| removed.video == self.film.name);
            let lengths = namesakes.map(|removed| removed.frames as usize).unique().collect_vec();
            if was_refused || !lengths.is_empty() {
                let (hashed, _) = self.pass(None).await?;
                for frames in lengths {
                    let content = content_of(hashed.digests.iter().take(frames).cloned())?;
                    if self.removed.contains_key(&content) {
                        return Ok(Read { removed_part: Some(content), ..self.outcome(hashed, vec![]) });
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
            let path = self.film.source.path().display().to_string();
            growth::check_renumbering(start, stored).await.map_err(|error| error.context(path))?;
        }
        let first_new = if growth == Growth::AtTheEnd { stored.frames } else { 0 };
        let (summary, segments) = self.pass(Some(first_new)).await?;
        ensure!(summary.content == hashed.content, StillChanging(self.film.source.path().into()));
        Ok(Read { growth: Some((growth, stored.content.clone())), ..self.outcome(summary, segments) })
    }

    /// Goes through the film once, and uploads its frames from `first_uploaded` on.
    async fn pass(&self, first_uploaded: Option<i64>) -> Result<(Summary, Vec<Segment>)> {
        let path = self.film.source.path();
        let state = || {
            let file = path.metadata().ok().filter(|file| file.is_file())?;
            Some((file.len(), file.modified().ok()))
        };
        let before = state();
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let upload = first_uploaded.zip(Some(sender)).map(|(first_frame, segments)| Upload { first_frame, segments });
        let source = self.film.source.clone();
        let progress = self.progress.clone();
        let cutting = tokio::task::spawn_blocking(move || cut(&source, upload, &progress));
        let mut segments = Vec::new();
        while let Some(segment) = receiver.recv().await {
            segments.push(segment.store(self.writer, &self.film.name).await?);
        }
        // A panic in a decoder is that file's failure too.
        let summary = cutting.await.unwrap_or_else(|panic| Err(panic.into()));
        ensure!(state() == before, StillChanging(path.into()));
        Ok((summary.map_err(|error| error.context(path.display().to_string()))?, segments))
    }

    fn outcome(&self, summary: Summary, segments: Vec<Segment>) -> Read {
        let Summary { shape, frames, content, timing, pixel_aspect, notes, .. } = summary;
        let path = self.film.source.path();
        let video = Video {
            video: self.film.name.clone(),
            campaign: None,
            frames,
            width: shape.width as i32,
            height: shape.height as i32,
            channels: shape.channels.into(),
            bit_depth: shape.bit_depth.into(),
            content,
            source: path.file_name().unwrap_or_default().to_string_lossy().into(),
            folder: folder_of(path),
            timing,
            mm_per_px: None,
            pixel_aspect,
            metadata: vec![],
            from_sheet: vec![],
            origins: self.film.origin.iter().cloned().collect(),
        };
        Read { source: self.film.source.clone(), video, segments, growth: None, removed_part: None, notes }
    }
}

/// The last few names in the path of the folder that holds `source`.
fn folder_of(source: &Path) -> Option<String> {
    let folder = std::path::absolute(source).ok()?.parent()?.canonicalize().ok()?;
    Some(folder.iter().skip(1).map(|name| name.to_string_lossy()).tail(KEPT_FOLDERS).join("/"))
}
