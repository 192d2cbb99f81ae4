use super::status;
use super::{Global, console, positive};
use crate::job::{self, Job, Mode, Setting, Status};
use crate::transfer::annotate::{Author, annotate};
use crate::transfer::ingest::{Change, IngestOptions, Ingested, VideoSource, ingest};
use crate::transfer::settings::{Entry, read_sheet};
use anyhow::{Context, Result, ensure};
use framelake_analysis::words::listing;
use framelake_formats::video::{self, Dash, Grouping, Numbers, SkippedFiles};
use framelake_lake::entries::Video;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Ingest {
    /// Films, folders of numbered images, or whole trees, which may be s3://bucket/prefix
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Make each image a video of one frame
    #[arg(long)]
    stills: bool,
    /// What the dash in names such as img-001 is, if they leave that open
    #[arg(long, value_enum)]
    dash: Option<Dash>,
    /// What numbers such as 0, 40, 80 in names are, if they leave that open
    #[arg(long, value_enum)]
    numbers: Option<Numbers>,
    /// Add a film even if the lake has it under another name
    #[arg(long)]
    duplicates: bool,
    /// A name for this group of videos
    #[arg(long)]
    campaign: Option<String>,
    /// Frames a second. A camera's own time stamps are kept
    #[arg(long, value_parser = positive)]
    fps: Option<f64>,
    /// The size of a pixel in the scene
    #[arg(long, value_parser = positive)]
    mm_per_px: Option<f64>,
    /// A CSV or xlsx file with a row for each video: its scale, frame rate, pellet and anything else
    #[arg(long, value_name = "FILE")]
    sheet: Option<PathBuf>,
}

impl Ingest {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (buckets, files): (Vec<_>, Vec<_>) = self.paths.iter().cloned().partition(|path| path.starts_with("s3:"));
        let from_buckets = if buckets.is_empty() { Ok(()) } else { self.take_buckets(global, &buckets).await };
        let from_files = if files.is_empty() { Ok(()) } else { self.take_files(global, &files).await };
        if let (Err(error), Err(_)) = (&from_buckets, &from_files) {
            console::report(error);
        }
        let warned = async { status::warn_of_dependents(global.snapshot().await?, &status::SETTABLE).await };
        from_files.and(from_buckets)?;
        warned.await
    }

    async fn take_files(&self, global: &Global, paths: &[PathBuf]) -> Result<()> {
        let entries = self.sheet.as_deref().map(read_sheet).transpose()?;
        let found = video::search(paths, Grouping { stills: self.stills, dash: self.dash, numbers: self.numbers });
        found.failures.iter().for_each(console::report);
        let SkippedFiles { unsupported, previews } = found.skipped.map(|path| path.display().to_string());
        if !unsupported.is_empty() {
            let reason = <SkippedFiles>::UNSUPPORTED_REASON;
            tracing::info!("skipped {} file(s) {reason}: {}", unsupported.len(), listing(&unsupported));
        }
        if !previews.is_empty() {
            tracing::warn!("{}: {}", <SkippedFiles>::PREVIEW_REASON, listing(&previews));
        }
        if !self.stills
            && paths
                .iter()
                .filter(|path| video::image_stem(path).is_some() && !video::is_tiff_film(path))
                .nth(2)
                .is_some()
        {
            tracing::warn!("each image becomes a video of one frame. For one film, name their folder instead");
        }
        let (mut failed, total) = (found.failures.len(), found.failures.len() + found.videos.len());
        if !found.videos.is_empty() {
            let options = IngestOptions {
                campaign: self.campaign.clone(),
                fps: self.fps,
                mm_per_px: self.mm_per_px,
                are_a_jobs: false,
                duplicates: self.duplicates,
            };
            let mut names = BTreeSet::new();
            let report = |outcome: Result<Ingested>| {
                names.extend(outcome.as_ref().map(|ingested| ingested.video.video.clone()));
                if let Err(error) = outcome.and_then(print) {
                    console::report(&error);
                    failed += 1;
                }
            };
            let films =
                found.videos.into_iter().map(|(name, source)| VideoSource { name, source, origin: None }).collect();
            ingest(global.snapshot_to_extend().await?, films, &options, &console::progress(false), report).await?;
            if let Some(entries) = entries.filter(|_| !names.is_empty()) {
                apply_sheet(global, &entries, &names).await.context("the videos are stored, but without the sheet")?;
            }
        }
        ensure!(failed == 0, "{failed} of {total} could not be ingested");
        Ok(())
    }

    /// A job fetches a bucket's files in lots that fit on the disk.
    async fn take_buckets(&self, global: &Global, paths: &[PathBuf]) -> Result<()> {
        let location = |path: &PathBuf| {
            let whole = if path.starts_with("s3:") { path.clone() } else { std::path::absolute(path)? };
            anyhow::Ok(whole.to_string_lossy().into_owned())
        };
        let step = |path: &PathBuf| {
            anyhow::Ok(job::Ingest {
                from: location(path)?,
                campaign: self.campaign.clone(),
                fps: self.fps,
                mm_per_px: self.mm_per_px,
                sheet: self.sheet.as_ref().map(location).transpose()?,
                stills: self.stills || video::image_stem(path).is_some(),
                dash: self.dash,
                numbers: self.numbers,
                duplicates: self.duplicates,
                settle: Duration::ZERO,
                by_hand: true,
            })
        };
        let job = Job { ingest: paths.iter().map(step).collect::<Result<_>>()?, ..Job::default() };
        let setting = Setting { mode: Mode::Real, cluster: None, patience: global.wait, progress: &console::progress };
        let summary = job::run(&job, global.snapshot_to_extend().await?, &setting).await?;
        console::print(&summary)?;
        ensure!(summary.status == Status::Ok, summary.error.unwrap_or("not all could be ingested".into()));
        Ok(())
    }
}

async fn apply_sheet(global: &Global, entries: &[Entry], names: &BTreeSet<String>) -> Result<()> {
    let outcome = annotate(global.snapshot().await?, entries, Author::User, |video| names.contains(video)).await?;
    outcome.notes.iter().for_each(|note| tracing::warn!("{note}"));
    for name in names.iter().filter(|name| !outcome.matched.contains(*name)) {
        tracing::warn!("{name}: the sheet has no row for it");
    }
    let (snapshot, matched) = (global.snapshot().await?, outcome.matched.len());
    for video in snapshot.videos().await?.values().filter(|video| outcome.matched.contains(&video.video)) {
        console::print(format!("with the sheet, {}: {}", video.video, calibration(video)))?;
    }
    console::print(format!("the sheet has rows for {matched} of {} video(s)", names.len()))
}

fn print(Ingested { video, change, notes }: Ingested) -> Result<()> {
    let verb = match change {
        Change::Added => "added",
        Change::Unchanged => "unchanged",
        Change::Updated => "updated",
        Change::Completed => "completed",
        Change::LeftOut => "left out",
    };
    for note in notes {
        tracing::warn!("{}: {note}", video.video);
    }
    console::print(format!(
        "{verb} {}: {} frame(s), {}x{}, {}-bit{}, {}",
        video.video,
        video.frames,
        video.width,
        video.height,
        video.bit_depth,
        if video.channels == 3 { " RGB" } else { "" },
        calibration(&video)
    ))
}

fn calibration(video: &Video) -> String {
    let rate = video.timing.fps().map_or("no frame rate".into(), |fps| format!("{fps:.1} frames/s"));
    let scale = video.mm_per_px.map_or("no scale".into(), |scale| format!("{scale} mm/px"));
    format!("{rate}, {scale}")
}
