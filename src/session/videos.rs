//! The session's methods that ingest videos and change their metadata. A sheet is a CSV or xlsx table of metadata, with
//! a row for each video.

use super::{Error, Result, Session};
use crate::job::{self, Job, Mode, Summary};
use crate::progress::Activity;
use crate::tables::slice;
use crate::transfer::annotate::{Annotated, Author, annotate};
use crate::transfer::ingest::{IngestOptions, Ingested, VideoSource, ingest};
use crate::transfer::settings::{Setting, VideoSettings, read_sheet};
use crate::transfer::{corrections, decisions};
use anyhow::{Context, ensure};
use framelake_analysis::messages::listing;
use framelake_formats::video::{self, Grouping, SkippedFiles, Source};
use framelake_lake::Snapshot;
use framelake_lake::entries::Video;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// The columns of `frames` that follow from a video's metadata, so that an ingest or an edit may change them.
pub const SETTABLE_COLUMNS: [&str; 2] = ["time_s", slice::CALIBRATION];

#[derive(Default)]
pub struct IngestRequest {
    /// How images are joined into sequences.
    pub grouping: Grouping,
    pub options: IngestOptions,
    /// A table of metadata to apply to the ingested videos.
    pub sheet: Option<PathBuf>,
}

/// What an ingest's sheet has done.
pub struct AppliedSheet {
    /// The videos that the sheet has a row for, with its values.
    pub matched: Vec<Video>,
    /// The number of videos that were ingested.
    pub ingested: usize,
}

/// A change to videos' metadata.
pub enum VideoEdit<'a> {
    /// The sheet at this path names the videos and their values.
    Sheet(&'a Path),
    Video(&'a str, Vec<Setting>),
    /// The videos are those for which the predicate over `videos` holds, or all.
    Where(Option<&'a str>, Vec<Setting>),
}

impl Session {
    /// Stores local files and folders as videos, and creates the lake if need be.
    ///
    /// `on_video` hears once of each video: when it is committed, or has failed. A bad file stops no other.
    pub async fn ingest(
        &self,
        paths: &[PathBuf],
        request: &IngestRequest,
        mut on_video: impl FnMut(Result<Ingested>),
    ) -> Result<Option<AppliedSheet>> {
        self.cancellable(async {
            let sheet = request.sheet.as_deref().map(read_sheet).transpose()?;
            let found = video::search(paths, request.grouping);
            found.failures.into_iter().for_each(|failure| on_video(Err(failure.into())));
            log_skipped(&found.skipped);
            let images = paths.iter().filter(|path| video::image_stem(path).is_some() && !video::is_stack(path));
            if !request.grouping.stills && images.take(3).count() == 3 {
                tracing::warn!("each image becomes a video of one frame. For one film, name their folder instead");
            }
            if found.videos.is_empty() {
                return Ok(None);
            }
            let mut names = BTreeSet::new();
            let report = |outcome: anyhow::Result<Ingested>| {
                names.extend(outcome.as_ref().map(|ingested| ingested.video.video.clone()));
                on_video(outcome.map_err(Error::from));
            };
            let sources = found.videos.into_iter().map(|(name, source)| VideoSource { name, source, origin: None });
            let snapshot = self.open_to_write(true).await?;
            ingest(snapshot, sources.collect(), &request.options, &self.start_task(Activity::Ingest), report).await?;
            let Some(entries) = sheet.filter(|_| !names.is_empty()) else { return Ok(None) };
            self.apply_sheet(&entries, &names).await.map(Some).context("the videos are stored, but without the sheet")
        })
        .await
    }

    /// Stores one video from any source, such as a stream of frames, and creates the lake if need be.
    pub async fn ingest_source(&self, name: &str, source: Source, options: &IngestOptions) -> Result<Ingested> {
        self.cancellable(async {
            let is_plain = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
            ensure!(
                name.split('/').all(is_plain),
                "a video's name must be one that a file could have, and not '{name}'"
            );
            let sources = vec![VideoSource { name: name.into(), source, origin: None }];
            let mut outcome = None;
            let snapshot = self.open_to_write(true).await?;
            ingest(snapshot, sources, options, &self.start_task(Activity::Ingest), |own| outcome = Some(own)).await?;
            outcome.context("the ingest gave no result")?
        })
        .await
    }

    /// Stores the videos at `s3://` locations. It runs as a job, which fetches them in batches that fit on the disk.
    pub async fn ingest_buckets(&self, locations: &[PathBuf], request: &IngestRequest) -> Result<Summary> {
        let IngestRequest { grouping, options, sheet } = request;
        let absolute = |path: &PathBuf| {
            let whole = if path.starts_with("s3:") { path.clone() } else { std::path::absolute(path)? };
            anyhow::Ok(whole.to_string_lossy().into_owned())
        };
        let step = |location: &PathBuf| {
            anyhow::Ok(job::Ingest {
                from: absolute(location)?,
                campaign: options.campaign.clone(),
                fps: options.fps,
                mm_per_px: options.mm_per_px,
                sheet: sheet.as_ref().map(absolute).transpose()?,
                stills: grouping.stills || video::image_stem(location).is_some(),
                dash: grouping.dash,
                numbers: grouping.numbers,
                parts: grouping.parts,
                duplicates: options.duplicates,
                step: options.quantisation.step,
                offset: options.quantisation.step.map(|_| options.quantisation.offset),
                unit: options.quantisation.unit,
                settle: Duration::ZERO,
                is_manual: true,
            })
        };
        self.cancellable(async {
            let job = Job { ingest: locations.iter().map(step).collect::<anyhow::Result<_>>()?, ..Job::default() };
            job::run(&job, self.open_to_write(true).await?, &self.job_context(Mode::Real, None)).await
        })
        .await
    }

    /// Changes videos' metadata in one commit. It fails if the edit matches no video.
    pub async fn edit_videos(&self, edit: VideoEdit<'_>) -> Result<Annotated> {
        let entry = |video: &str, settings: &[Setting]| VideoSettings {
            place: "set".into(),
            video: video.into(),
            settings: settings.to_vec(),
            columns: [].into(),
        };
        self.cancellable(async {
            let snapshot = self.open_to_write(false).await?;
            let entries = match edit {
                VideoEdit::Sheet(path) => read_sheet(path)?,
                VideoEdit::Video(video, settings) => vec![entry(video, &settings)],
                VideoEdit::Where(predicate, settings) => {
                    let videos = self.embedded_engine(&snapshot).await?.select_videos(predicate).await?;
                    videos.iter().map(|video| entry(video, &settings)).collect()
                }
            };
            let outcome = annotate(snapshot, &entries, Author::User, |_| true).await?;
            outcome.notes.iter().for_each(|note| tracing::warn!("{note}"));
            ensure!(!outcome.matched.is_empty(), "no video was matched, so nothing has changed");
            Ok(outcome)
        })
        .await
    }

    /// Commits a decision on what to measure in a video, made while looking at the version `seen`. It merges with what
    /// others have committed since, or fails with [`Error::Conflict`]. Returns `None` if it changes nothing.
    pub async fn decide(&self, seen: i64, video: &str, settings: &[Setting]) -> Result<Option<Arc<Snapshot>>> {
        self.cancellable(async { decisions::decide(&self.open_to_write(false).await?, seen, video, settings).await })
            .await
    }

    /// Commits the reverse of the decision or the edit that made this version.
    pub async fn undo_decision(&self, version: i64) -> Result<Option<Arc<Snapshot>>> {
        self.cancellable(async {
            let latest = self.open_to_write(false).await?;
            match corrections::is_edit(&latest.at(version).await?.manifest) {
                true => corrections::undo(&latest, version).await,
                false => decisions::undo(&latest, version).await,
            }
        })
        .await
    }

    /// Applies a sheet's rows to the videos with these names alone.
    async fn apply_sheet(&self, entries: &[VideoSettings], names: &BTreeSet<String>) -> anyhow::Result<AppliedSheet> {
        let outcome = annotate(self.open().await?, entries, Author::User, |video| names.contains(video)).await?;
        outcome.notes.iter().for_each(|note| tracing::warn!("{note}"));
        for name in names.iter().filter(|name| !outcome.matched.contains(*name)) {
            tracing::warn!("{name}: the sheet has no row for it");
        }
        let snapshot = self.open().await?;
        let matched = snapshot.videos().await?.values().filter(|video| outcome.matched.contains(&video.video));
        Ok(AppliedSheet { matched: matched.cloned().collect(), ingested: names.len() })
    }
}

fn log_skipped(skipped: &SkippedFiles) {
    let SkippedFiles { unsupported, previews } = skipped.map(|path| path.display().to_string());
    if !unsupported.is_empty() {
        let reason = <SkippedFiles>::UNSUPPORTED_REASON;
        tracing::info!("skipped {} file(s) {reason}: {}", unsupported.len(), listing(&unsupported));
    }
    if !previews.is_empty() {
        tracing::warn!("{}: {}", <SkippedFiles>::PREVIEW_REASON, listing(&previews));
    }
}
