//! Stores films as videos. A video becomes visible only when all its frames are stored.

mod cut;
mod draft;
mod growth;
mod read;

use crate::progress::Progress;
use anyhow::Result;
use draft::draft;
use framelake_formats::video::{Clock, Source};
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, StoreFailure, Writer};
use futures::StreamExt;
use read::read;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Films read at once, so that one's upload overlaps another's decoding.
const FILMS_AT_ONCE: usize = 3;
/// Finished videos are committed this often, so that a set of stills does not take a version each.
const COMMIT_EVERY: Duration = Duration::from_secs(5);

/// What the user says of every video of one command.
#[derive(Default)]
pub struct IngestOptions {
    pub campaign: Option<String>,
    pub fps: Option<f64>,
    pub mm_per_px: Option<f64>,
    /// They are a job's, so they apply to new videos only, and do not undo what was set since.
    pub are_a_jobs: bool,
    /// A film that the lake has under another name is added all the same.
    pub duplicates: bool,
}

pub struct VideoSource {
    pub name: String,
    pub source: Source,
    /// By which a job knows the film next time.
    pub origin: Option<String>,
}

/// What was read may be only the first part of the film.
#[derive(Debug, thiserror::Error)]
#[error("{0}: it changed while it was read, so it may still be being written")]
pub struct StillChanging(pub PathBuf);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Added,
    Unchanged,
    /// The same film, with other facts.
    Updated,
    /// The same film, with more frames.
    Completed,
    /// A job has met a film that a user removed.
    LeftOut,
}

pub struct Ingested {
    pub video: Video,
    pub change: Change,
    pub notes: Vec<String>,
}

/// Tells `report` of each film once it is committed or has failed. An error is the lake's.
pub async fn ingest(
    snapshot: Arc<Snapshot>,
    films: Vec<VideoSource>,
    options: &IngestOptions,
    progress: &Progress,
    report: impl FnMut(Result<Ingested>),
) -> Result<Arc<Snapshot>> {
    let work = async |writer: &Writer| ingest_with(writer, &snapshot, films, options, progress, report).await;
    Writer::run(&snapshot, "ingest", work).await
}

async fn ingest_with(
    writer: &Writer,
    start: &Arc<Snapshot>,
    films: Vec<VideoSource>,
    options: &IngestOptions,
    progress: &Progress,
    mut report: impl FnMut(Result<Ingested>),
) -> Result<Arc<Snapshot>> {
    let mut snapshot = start.clone();
    let removed = if options.are_a_jobs { start.removed().await? } else { Default::default() };
    let reads = films.into_iter().map(|film| read(writer, start, &removed, film, progress));
    let mut reads = futures::stream::iter(reads).buffered(FILMS_AT_ONCE);
    let mut ready = Vec::new();
    let mut last_commit = Instant::now();
    let mut listed = HashSet::new();
    let mut has_waste = false;
    loop {
        let next = reads.next().await;
        let finished = next.is_none();
        match next {
            Some(Ok(film)) => ready.push(film),
            Some(Err(error)) if error.is::<StoreFailure>() => return Err(error),
            Some(Err(error)) => {
                has_waste = true;
                report(Err(error));
            }
            None => {}
        }
        if finished || last_commit.elapsed() > COMMIT_EVERY {
            let mut outcomes = Vec::new();
            let uploaded: usize = ready.iter().map(|film| film.segments.len()).sum();
            let change = async |latest: &Snapshot| {
                let draft = draft(latest, &ready, options, &mut outcomes).await?;
                has_waste |= draft.segments.len() < uploaded;
                listed.extend(draft.segments.iter().flat_map(|own| [own.pixels.path.clone(), own.stamps.path.clone()]));
                Ok(draft)
            };
            snapshot = writer.commit(snapshot, change).await?;
            outcomes.into_iter().for_each(&mut report);
            ready.clear();
            last_commit = Instant::now();
        }
        if finished {
            if has_waste {
                writer.tidy_frames(&listed).await;
            }
            return Ok(snapshot);
        }
    }
}

impl IngestOptions {
    fn applied(&self, mut video: Video, notes: &mut Vec<String>) -> Result<Video> {
        video.campaign = self.campaign.clone().or(video.campaign);
        video.mm_per_px = self.mm_per_px.or(video.mm_per_px);
        video.check_scale()?;
        let timing = &mut video.timing;
        match (timing.clock, self.fps) {
            (Clock::Camera, given) => {
                notes.extend(given.and_then(|given| Some(format!("--fps {}", timing.overruled(given)?))))
            }
            (_, None) => notes.extend(timing.playback_fps().map(|fps| {
                format!("it plays at {fps:.2} frames a second, which need not be the camera's rate, so it has no times or speeds until it is given --fps")
            })),
            (clock, given) => {
                let stated = timing.film_fps.filter(|_| clock == Clock::Header);
                if let Some((given, stated)) =
                    given.zip(stated).filter(|(given, stated)| (given / stated - 1.0).abs() > 0.001)
                {
                    notes.push(format!("--fps {given} replaces the {stated:.1} frames a second in its header"));
                }
                timing.given_fps = given.or(timing.given_fps)
            }
        }
        Ok(video)
    }
}
