//! `framelake ingest`, which stores camera files from folders or buckets as videos.

use super::parsers::positive;
use super::{console, status};
use crate::job::Status;
use crate::session::{self, AppliedSheet, IngestRequest, SETTABLE_COLUMNS, Session};
use crate::transfer::ingest::{Change, IngestOptions, Ingested};
use anyhow::{Result, ensure};
use framelake_formats::video::{Dash, Grouping, Numbers};
use framelake_lake::entries::Video;
use std::path::PathBuf;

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
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = IngestRequest {
            grouping: Grouping { stills: self.stills, dash: self.dash, numbers: self.numbers },
            options: IngestOptions {
                campaign: self.campaign,
                fps: self.fps,
                mm_per_px: self.mm_per_px,
                duplicates: self.duplicates,
                ..IngestOptions::default()
            },
            sheet: self.sheet,
        };
        let (buckets, files): (Vec<_>, Vec<_>) = self.paths.into_iter().partition(|path| path.starts_with("s3:"));
        let from_buckets = if buckets.is_empty() { Ok(()) } else { ingest_buckets(session, &buckets, &request).await };
        let from_files = if files.is_empty() { Ok(()) } else { ingest_files(session, &files, &request).await };
        if let (Err(error), Err(_)) = (&from_buckets, &from_files) {
            console::report(error);
        }
        from_files.and(from_buckets)?;
        status::warn_of_dependents(session, &SETTABLE_COLUMNS).await
    }
}

/// Ingests local files, and prints a line for each video. A failure does not stop the others, but makes the result an
/// error.
async fn ingest_files(session: &Session, paths: &[PathBuf], request: &IngestRequest) -> Result<()> {
    let mut total = 0;
    let mut failed = 0;
    let on_video = |outcome: session::Result<Ingested>| {
        total += 1;
        if let Err(error) = outcome.map_err(Into::into).and_then(print) {
            console::report(&error);
            failed += 1;
        }
    };
    if let Some(AppliedSheet { matched, ingested }) = session.ingest(paths, request, on_video).await? {
        for video in &matched {
            console::print(format!("with the sheet, {}: {}", video.video, calibration(video)))?;
        }
        console::print(format!("the sheet has rows for {} of {ingested} video(s)", matched.len()))?;
    }
    ensure!(failed == 0, "{failed} of {total} could not be ingested");
    Ok(())
}

/// Ingests camera files from `s3://` locations, and prints one summary.
async fn ingest_buckets(session: &Session, locations: &[PathBuf], request: &IngestRequest) -> Result<()> {
    let summary = session.ingest_buckets(locations, request).await?;
    console::print(&summary)?;
    ensure!(summary.status == Status::Ok, summary.error.unwrap_or("not all could be ingested".into()));
    Ok(())
}

/// Prints what happened to one video.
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

/// A video's frame rate and scale, in words.
fn calibration(video: &Video) -> String {
    let rate = video.timing.fps().map_or("no frame rate".into(), |fps| format!("{fps:.1} frames/s"));
    let scale = video.mm_per_px.map_or("no scale".into(), |scale| format!("{scale} mm/px"));
    format!("{rate}, {scale}")
}
