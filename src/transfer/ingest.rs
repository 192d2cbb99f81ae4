//! Stores films as videos. A video becomes visible only when all its frames are stored.

use super::cut::{Summary, cut};
use anyhow::{Result, anyhow, ensure};
use framelake_analysis::words::listing;
use framelake_formats::film::{Clock, Source};
use framelake_lake::entries::{Segment, Video};
use framelake_lake::{Draft, Snapshot, StoreFailure, Writer};
use futures::StreamExt;
use indicatif::ProgressBar;
use itertools::Itertools;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Films read at once, so that one's upload overlaps another's decoding.
const FILMS_AT_ONCE: usize = 3;
/// Finished videos are committed this often, so that a set of stills does not take a version each.
const COMMIT_EVERY: Duration = Duration::from_secs(5);

/// A file that is touched each night would add one each night.
const KEPT_ORIGINS: usize = 8;

/// What the user says of every video of one command.
#[derive(Default)]
pub struct Facts {
    pub campaign: Option<String>,
    pub fps: Option<f64>,
    pub mm_per_px: Option<f64>,
    /// They are a job's, so they apply to new videos only, and do not undo what was set since.
    pub are_a_jobs: bool,
}

pub struct Film {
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
}

pub struct Ingested {
    pub video: Video,
    pub change: Change,
    pub notes: Vec<String>,
}

/// A film that has been read, and stored unless its name was taken.
struct Read {
    source: Source,
    video: Video,
    segments: Vec<Segment>,
    notes: Vec<String>,
}

/// Tells `report` of each film once it is committed or has failed. An error is the lake's.
pub async fn ingest(
    snapshot: Arc<Snapshot>,
    films: Vec<Film>,
    facts: &Facts,
    progress: &ProgressBar,
    report: impl FnMut(Result<Ingested>),
) -> Result<Arc<Snapshot>> {
    let work = async |writer: &Writer| ingest_with(writer, &snapshot, films, facts, progress, report).await;
    Writer::run(&snapshot, "ingest", work).await
}

async fn ingest_with(
    writer: &Writer,
    start: &Arc<Snapshot>,
    films: Vec<Film>,
    facts: &Facts,
    progress: &ProgressBar,
    mut report: impl FnMut(Result<Ingested>),
) -> Result<Arc<Snapshot>> {
    let (taken, mut snapshot) = (start.videos().await?, start.clone());
    let reads = films.into_iter().map(|film| read(writer, taken.contains_key(&film.name), film, progress.clone()));
    let mut reads = futures::stream::iter(reads).buffered(FILMS_AT_ONCE);
    let (mut ready, mut last_commit) = (Vec::new(), Instant::now());
    loop {
        let next = reads.next().await;
        let finished = next.is_none();
        match next {
            Some(Ok(film)) => ready.push(film),
            Some(Err(error)) if error.is::<StoreFailure>() => return Err(error),
            Some(Err(error)) => report(Err(error)),
            None => {}
        }
        if finished || last_commit.elapsed() > COMMIT_EVERY {
            let mut outcomes = Vec::new();
            snapshot = writer
                .commit(snapshot, async |latest: &Snapshot| draft(latest, &ready, facts, &mut outcomes).await)
                .await?;
            outcomes.into_iter().for_each(&mut report);
            (ready, last_commit) = (Vec::new(), Instant::now());
        }
        if finished {
            return Ok(snapshot);
        }
    }
}

async fn read(writer: &Writer, name_is_taken: bool, film: Film, progress: ProgressBar) -> Result<Read> {
    let Film { name, source, origin } = film;
    let state = || {
        let file = source.path().metadata().ok().filter(|file| file.is_file())?;
        Some((file.len(), file.modified().ok()))
    };
    let before = state();
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let (sender, film) = (Some(sender).filter(|_| !name_is_taken), source.clone());
    let cutting = tokio::task::spawn_blocking(move || cut(&film, sender, &progress));
    let mut segments = Vec::new();
    while let Some(segment) = receiver.recv().await {
        segments.push(segment.store(writer, &name).await?);
    }
    // A panic in a decoder is that file's failure too.
    let summary = cutting.await.unwrap_or_else(|panic| Err(panic.into()));
    ensure!(state() == before, StillChanging(source.path().into()));
    let Summary { shape, frames, content, timing, notes } =
        summary.map_err(|error| error.context(source.path().display().to_string()))?;
    let video = Video {
        video: name,
        campaign: None,
        frames,
        width: shape.width as i32,
        height: shape.height as i32,
        channels: shape.channels.into(),
        bit_depth: shape.bit_depth.into(),
        content,
        source: source.path().file_name().unwrap_or_default().to_string_lossy().into(),
        timing,
        mm_per_px: None,
        facts: vec![],
        origins: origin.into_iter().collect(),
    };
    Ok(Read { source, video, segments, notes })
}

async fn draft(
    latest: &Snapshot,
    films: &[Read],
    facts: &Facts,
    outcomes: &mut Vec<Result<Ingested>>,
) -> Result<Draft> {
    let (committed, mut drafted) = (latest.videos().await?, HashMap::<&str, Video>::new());
    let mut draft = Draft::default();
    let mut by_content: HashMap<&str, &str> =
        committed.values().map(|video| (video.content.as_str(), video.video.as_str())).collect();
    outcomes.clear();
    for film in films {
        let (mut name, mut notes, origin) = (film.video.video.as_str(), film.notes.clone(), film.video.origins.first());
        // No one is there to read a warning when a job meets a film that was moved or copied.
        if let Some(&twin) = by_content.get(film.video.content.as_str())
            && facts.are_a_jobs
            && film.video.frames > 1
            && !committed.contains_key(name)
            && twin != name
        {
            notes = vec![format!("'{name}' has the same frames, so it is not added")];
            name = twin;
        }
        let existing = drafted.get(name).or(committed.get(name));
        if existing.is_some_and(|existing| existing.content != film.video.content) {
            outcomes.push(Err(anyhow!("{}: the lake already has a video '{name}' with other content: rename the file, or ingest the folder above it. If that video is wrong or incomplete, `framelake remove video` takes it out", film.source.path().display())));
            continue;
        }
        if existing.is_none() && film.segments.is_empty() {
            let path = film.source.path().display();
            outcomes.push(Err(anyhow!("{path}: another run removed the video '{name}' meanwhile: ingest it again")));
            continue;
        }
        let mut video = existing.unwrap_or(&film.video).clone();
        video.origins = video.origins.iter().chain(origin).unique().tail(KEPT_ORIGINS).cloned().collect();
        if existing.is_none() || !facts.are_a_jobs {
            video = facts.applied(video, &mut notes);
        }
        let change = existing
            .map_or(Change::Added, |existing| if *existing == video { Change::Unchanged } else { Change::Updated });
        if change == Change::Added {
            if let Some(twin) = by_content.insert(&film.video.content, name) {
                notes.push(format!(
                    "it has the same frames as the video '{twin}', so totals over the lake count them twice"
                ));
            }
            draft.segments.extend(film.segments.iter().cloned());
        }
        if change != Change::Unchanged {
            drafted.insert(name, video.clone());
        }
        outcomes.push(Ok(Ingested { video, change, notes }));
    }
    draft.videos.extend(drafted.into_values().sorted_by(|a, b| a.video.cmp(&b.video)));
    draft.change = format!("ingest {}", listing(draft.videos.iter().map(|video| &video.video)));
    Ok(draft)
}

impl Facts {
    fn applied(&self, mut video: Video, notes: &mut Vec<String>) -> Video {
        video.campaign = self.campaign.clone().or(video.campaign);
        video.mm_per_px = self.mm_per_px.or(video.mm_per_px);
        let timing = &mut video.timing;
        match (timing.clock, self.fps) {
            (Clock::Camera, given) => {
                notes.extend(given.and_then(|given| Some(format!("--fps {}", timing.overruled(given)?))))
            }
            (Clock::Container, None) if timing.given_fps.is_none() => {
                notes.push("its times may be the playback's: if it was filmed faster, pass --fps".into())
            }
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
        video
    }
}
