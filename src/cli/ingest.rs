//! `framelake ingest`, which stores camera files from folders or buckets as videos.

use super::parsers::positive;
use super::{console, events, status};
use crate::job::Status;
use crate::session::{self, AppliedSheet, IngestRequest, SETTABLE_COLUMNS, Session};
use crate::transfer::ingest::{Change, IngestOptions, Ingested};
use anyhow::{Result, ensure};
use framelake_formats::video::{Dash, Grouping, Numbers, Quantisation, Unit};
use framelake_lake::entries::Video;
use serde_json::json;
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
    /// Join the stacks of a folder whose names differ only in a last number, as the parts of one recording
    #[arg(long)]
    parts: bool,
    #[command(flatten)]
    options: VideoOptions,
    /// A CSV or xlsx file with a row for each video: its scale, frame rate, pellet and anything else
    #[arg(long, value_name = "FILE")]
    sheet: Option<PathBuf>,
}

// The options that apply to each video, whatever its source. A doc comment here would become help text.
#[derive(clap::Args)]
pub struct VideoOptions {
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
    /// For floats and 32-bit samples: round them to this step, of which 65,536 can be stored
    #[arg(long)]
    step: Option<f64>,
    /// With --step: the value of the count 0 [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    offset: Option<f64>,
    /// With --step: the samples are temperatures in this unit, so the video gets that calibration
    #[arg(long, value_enum)]
    unit: Option<Unit>,
}

impl VideoOptions {
    pub fn checked(self) -> Result<IngestOptions> {
        let Self { duplicates, campaign, fps, mm_per_px, step, offset, unit } = self;
        let quantisation = Quantisation::new(step, offset, unit)?;
        Ok(IngestOptions { campaign, fps, mm_per_px, from_job: false, duplicates, quantisation })
    }
}

impl Ingest {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = IngestRequest {
            grouping: Grouping { stills: self.stills, dash: self.dash, numbers: self.numbers, parts: self.parts },
            options: self.options.checked()?,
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
        if let Err(error) = outcome.map_err(Into::into).and_then(|ingested| print(ingested, request.sheet.is_none())) {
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
    for video in summary.ingest.iter().flat_map(|step| &step.new) {
        events::result(json!({ "video": video }));
    }
    ensure!(summary.status == Status::Ok, summary.error.unwrap_or("not all could be ingested".into()));
    Ok(())
}

/// Prints what happened to one video, with its rate and scale if those are `settled`, since no sheet follows.
pub fn print(Ingested { video, change, notes }: Ingested, settled: bool) -> Result<()> {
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
    events::result(json!({ "video": video.video }));
    console::print(format!(
        "{verb} {}: {} frame(s), {}x{}, {}-bit{}{}",
        video.video,
        video.frames,
        video.width,
        video.height,
        video.bit_depth,
        if video.channels == 3 { " RGB" } else { "" },
        if settled { format!(", {}", calibration(&video)) } else { String::new() }
    ))
}

/// A video's frame rate and scale, in words.
fn calibration(video: &Video) -> String {
    let rate = video.timing.fps().map_or("no frame rate".into(), |fps| format!("{fps:.1} frames/s"));
    let scale = video.mm_per_px.map_or("no scale".into(), |scale| format!("{scale} mm/px"));
    format!("{rate}, {scale}")
}
