//! Ingests what is new in a folder or bucket. A film is known again by its files' names, sizes and
//! times, so one that the lake has is neither fetched nor opened.

use super::context::{JobContext, Mode};
use super::file::Ingest;
use super::place::{Listed, Place};
use super::summary::Intake;
use crate::progress::Activity;
use crate::transfer::annotate::{Author, annotate, preview};
use crate::transfer::ingest::{Change, IngestOptions, Ingested, StillChanging, VideoSource, ingest};
use crate::transfer::settings::{self, CAMPAIGN, FPS, SCALE, read_sheet};
use anyhow::{Context, Result, ensure};
use framelake_analysis::messages::{describe, listing};
use framelake_formats::tree::relative_name;
use framelake_formats::video::{self, Candidate, Candidates};
use framelake_lake::entries::{Tombstone, Video};
use framelake_lake::{Snapshot, StoreFailure, hash_of};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Fetched files are ingested and deleted before more would make them take over this much room.
const BATCH_BYTES: u64 = 1 << 30;
const FETCHES_AT_ONCE: usize = 8;

/// A film that a job has ingested.
struct Known {
    frames: i64,
    removed_as: Option<String>,
}

struct Source<'a> {
    step: &'a Ingest,
    context: &'a JobContext,
    place: Place,
    files: BTreeMap<PathBuf, Listed>,
    listed_at: SystemTime,
    /// By origin.
    known: HashMap<String, Known>,
    /// The videos that came from here, though their files may be gone, and the rest of the campaign.
    own: HashSet<String>,
    summary: &'a mut Intake,
}

/// Only the lake's failure is an error. Any other goes into the summary.
pub async fn take(
    snapshot: &mut Arc<Snapshot>,
    step: &Ingest,
    context: &JobContext,
    summary: &mut Intake,
) -> Result<()> {
    let names_a_film = step.by_hand && video::parts_of(Path::new(&step.from)).is_some();
    let (folder, only) = step
        .from
        .rsplit_once('/')
        .filter(|_| names_a_film)
        .map_or((&step.from[..], None), |(folder, name)| (folder, Some(name)));
    let (place, listed_at) = (Place::open(folder, context.patience)?, SystemTime::now());
    let (videos, mut known) = (snapshot.videos().await?.values(), HashMap::new());
    for Tombstone { origin, video, frames } in snapshot.removed().await?.into_values() {
        if !snapshot.videos().await?.contains_key(&video) {
            known.insert(origin, Known { frames, removed_as: Some(video) });
        }
    }
    for video in videos.clone() {
        known.extend(
            video.origins.iter().map(|origin| (origin.clone(), Known { frames: video.frames, removed_as: None })),
        );
    }
    let prefix = origin_prefix(&place);
    let is_own = |video: &&Video| {
        video.origins.iter().any(|origin| origin.starts_with(&prefix))
            || (step.campaign.is_some() && video.campaign == step.campaign)
    };
    let own = videos.filter(is_own).map(|video| video.video.clone()).collect();
    summary.from = if step.by_hand { step.from.clone() } else { place.location.clone() };
    let (known, own) = if step.by_hand { Default::default() } else { (known, own) };
    let mut source = Source { step, context, place, files: BTreeMap::new(), listed_at, known, own, summary };
    match source.take(snapshot, only).await {
        Err(error) if error.is::<StoreFailure>() => return Err(error),
        outcome => outcome.unwrap_or_else(|error| source.fail(&error)),
    }
    Ok(())
}

fn origin_prefix(place: &Place) -> String {
    format!("{:.16}:", hash_of(&place.location))
}

impl Source<'_> {
    /// With `only`, just the film of that name.
    async fn take(&mut self, snapshot: &mut Arc<Snapshot>, only: Option<&str>) -> Result<()> {
        for file in self.place.list().await? {
            match file {
                Ok(file) => drop(self.files.insert(file.path.clone(), file)),
                Err(error) => self.fail(&error),
            }
        }
        if let Some(is_part) = only.map(|name| self.place.root.join(name)).as_deref().and_then(video::parts_of) {
            self.files.retain(|path, _| is_part(path));
        }
        let lots = self.new_lots();
        ensure!(!lots.is_empty() || !self.step.by_hand, "{}: there is no film or image there", self.step.from);
        if self.context.mode == Mode::Real {
            self.fetch_and_ingest(snapshot, lots).await?;
        }
        self.apply_sheet(snapshot).await
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.summary.failed.push(self.place.named(&describe(error)));
    }

    fn origin(&self, files: &[PathBuf]) -> String {
        let state = |path: &PathBuf| {
            (relative_name(&self.place.root, path), self.files.get(path).map(|file| (file.size, &file.version)))
        };
        origin_prefix(&self.place) + &hash_of(&files.iter().map(state).collect_vec())
    }

    /// Whether a job has ingested the film in these files, with at least this many frames.
    fn recognise(&mut self, files: &[PathBuf], least_frames: i64) -> bool {
        let known = self.known.get(&self.origin(files)).filter(|known| known.frames >= least_frames);
        self.summary.removed.extend(known.and_then(|known| known.removed_as.clone()));
        known.is_some()
    }

    fn is_settled<'f>(&self, files: impl IntoIterator<Item = &'f PathBuf>) -> bool {
        let age = |file: &Listed| self.listed_at.duration_since(file.changed).unwrap_or_default();
        files.into_iter().filter_map(|path| self.files.get(path)).all(|file| age(file) >= self.step.settle)
    }

    fn describe(&self, files: &[PathBuf]) -> String {
        let first = self.place.named(&files[0].to_string_lossy());
        if files.len() > 1 { format!("{first} and {} more", files.len() - 1) } else { first }
    }

    /// The sets of files that must be looked at together. The names of a folder's sequences depend on
    /// all its images, so those are one lot.
    fn new_lots(&mut self) -> Vec<Vec<PathBuf>> {
        let mut paths = self.files.keys().cloned().collect_vec();
        // By name alone, a TIFF of many pages would pass for a frame of a sequence.
        paths.retain(|path| !video::is_tiff(path) || !self.recognise(std::slice::from_ref(path), 2));
        let Candidates { videos, skipped } = video::candidates(paths, self.step.grouping());
        self.summary.skipped = skipped.map(|file| self.place.named(&file.to_string_lossy()));
        let mut lots = BTreeMap::<PathBuf, (bool, Vec<PathBuf>)>::new();
        for Candidate { files, headers, folder } in videos {
            if files.is_empty() {
                self.summary.waiting.push(self.describe(&headers));
                continue;
            }
            let mut is_due = !self.recognise(&files, 1);
            if is_due && !self.is_settled(files.iter().chain(&headers)) {
                // Numbered TIFFs may turn out to be films of their own, of which some are complete.
                let may_be_whole = |file: &PathBuf| video::is_tiff(file) && self.is_settled([file]);
                is_due = self.context.mode == Mode::Real && files.iter().any(may_be_whole);
                if !is_due {
                    self.summary.waiting.push(self.describe(&files));
                }
            } else if is_due && self.context.mode == Mode::Dry {
                self.summary.new.push(self.describe(&files));
            }
            let lot = lots.entry(folder.unwrap_or_else(|| files[0].clone())).or_default();
            lot.0 |= is_due;
            lot.1.extend(files.into_iter().chain(headers));
        }
        // Several films may have one header.
        lots.into_values().filter(|lot| lot.0).map(|(_, files)| files.into_iter().unique().collect()).collect()
    }

    async fn fetch_and_ingest(&mut self, snapshot: &mut Arc<Snapshot>, lots: Vec<Vec<PathBuf>>) -> Result<()> {
        if !self.place.is_bucket() {
            return self.ingest(snapshot, lots.concat()).await;
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for lot in lots {
            let (mut held, mut is_whole) = (Vec::new(), true);
            let has_header = lot.iter().any(|path| video::image_stem(path).is_none());
            let mut waiting = &lot[..];
            while !waiting.is_empty() {
                let paths = waiting.split_off(..self.next_fetches(waiting)).unwrap_or_default();
                if !batch.is_empty() && bytes + self.size_of(&held) + self.size_of(paths) > BATCH_BYTES {
                    self.ingest(snapshot, std::mem::take(&mut batch)).await?;
                    bytes = 0;
                }
                let fetched = futures::future::join_all(paths.iter().map(|path| self.fetch(path))).await;
                for (path, outcome) in paths.iter().zip(fetched) {
                    match outcome {
                        // It needs no other file, so a folder of such films need not fit on the disk.
                        Ok(()) if !has_header && video::is_tiff_stack(path) => {
                            bytes += self.files[path].size;
                            batch.push(path.clone());
                        }
                        Ok(()) => held.push(path.clone()),
                        Err(error) => {
                            self.fail(&error);
                            is_whole = false;
                        }
                    }
                }
            }
            // A sequence without one of its frames would be stored as another film.
            if is_whole {
                bytes += self.size_of(&held);
                batch.extend(held);
            } else {
                self.place.drop_copies(&held)?;
            }
        }
        self.ingest(snapshot, batch).await
    }

    fn size_of(&self, paths: &[PathBuf]) -> u64 {
        paths.iter().map(|path| self.files[path].size).sum()
    }

    /// How many of the first of `paths` are fetched side by side.
    fn next_fetches(&self, paths: &[PathBuf]) -> usize {
        let fits = |&count: &usize| self.size_of(&paths[..count]) <= BATCH_BYTES;
        (1..=paths.len().min(FETCHES_AT_ONCE)).take_while(fits).last().unwrap_or(1)
    }

    async fn fetch(&self, path: &Path) -> Result<()> {
        ensure!(self.place.fetch(path).await?, "{} is gone", path.display());
        Ok(())
    }

    async fn ingest(&mut self, snapshot: &mut Arc<Snapshot>, paths: Vec<PathBuf>) -> Result<()> {
        let found = video::search_files(&self.place.root, paths.clone(), self.step.grouping());
        found.failures.iter().for_each(|error| self.fail(error));
        let mut films = Vec::new();
        for (name, source) in found.videos {
            let files = source.files();
            if self.recognise(&files, 1) {
                continue;
            } else if self.is_settled(&files) {
                films.push(VideoSource { name, source, origin: Some(self.origin(&files)) });
            } else if !self.summary.waiting.contains(&self.describe(&files)) {
                self.summary.waiting.push(self.describe(&files));
            }
        }
        if !films.is_empty() {
            let options = IngestOptions {
                campaign: self.step.campaign.clone(),
                fps: self.step.fps,
                mm_per_px: self.step.mm_per_px,
                are_a_jobs: !self.step.by_hand,
                duplicates: self.step.duplicates,
            };
            tracing::info!("ingesting {} film(s) from {}", films.len(), self.place.location);
            let progress = self.context.progress.start(Activity::Ingest);
            *snapshot = ingest(snapshot.clone(), films, &options, &progress, |outcome| self.record(outcome)).await?;
        }
        self.place.drop_copies(&paths)
    }

    fn record(&mut self, outcome: Result<Ingested>) {
        match outcome.map_err(anyhow::Error::downcast::<StillChanging>) {
            Ok(Ingested { video, change: Change::LeftOut, .. }) => drop(self.summary.removed.insert(video.video)),
            Ok(Ingested { video, change, notes }) => {
                self.summary.notes.extend(notes.iter().map(|note| format!("{}: {note}", video.video)));
                if matches!(change, Change::Added | Change::Completed) {
                    self.summary.new.push(video.video.clone());
                }
                self.own.insert(video.video);
            }
            Err(Ok(StillChanging(path))) => self.summary.waiting.push(self.describe(&[path])),
            Err(Err(error)) => self.fail(&error),
        }
    }

    /// It is applied each time, since a shot's row is often filled in after its film has come.
    async fn apply_sheet(&mut self, snapshot: &mut Arc<Snapshot>) -> Result<()> {
        self.summary.videos = self.own.len();
        let Some(sheet) = &self.step.sheet else { return Ok(()) };
        let (folder, name) = sheet.rsplit_once('/').context("the sheet is not a file")?;
        let place = Place::open(folder, self.context.patience)?;
        let read = async {
            let path = place.root.join(name);
            ensure!(place.fetch(&path).await?, "the sheet {sheet} does not exist");
            read_sheet(&path)
        };
        let entries = read.await.map_err(|error| anyhow::anyhow!(place.named(&describe(&error))))?;
        if self.own.is_empty() {
            return Ok(());
        }
        let wanted = |video: &str| self.own.contains(video);
        let Ingest { campaign, fps, mm_per_px, by_hand, .. } = self.step;
        let defaults = [
            (CAMPAIGN, campaign.clone()),
            (FPS, fps.map(|fps| fps.to_string())),
            (SCALE, mm_per_px.map(|scale| scale.to_string())),
        ];
        let defaults = defaults.map(|(name, value)| settings::Setting { name: name.into(), value });
        let author = if *by_hand { Author::User } else { Author::Job { sheet, defaults: &defaults } };
        let outcome = match self.context.mode {
            Mode::Dry => preview(snapshot, &entries, author, wanted).await?,
            Mode::Real => annotate(snapshot.clone(), &entries, author, wanted).await?,
        };
        outcome.notes.iter().for_each(|note| tracing::warn!("{}", place.named(note)));
        if !outcome.passed_over.is_empty() {
            let names = listing(&outcome.passed_over);
            tracing::warn!(
                "{sheet} is not applied to {names}, from another folder and campaign: use `framelake set --sheet`"
            );
        }
        self.summary.changed_by_sheet = outcome.changed;
        self.summary.not_in_sheet = self.own.difference(&outcome.matched).cloned().sorted().collect();
        if outcome.changed > 0 {
            *snapshot = Snapshot::latest(snapshot.store.clone()).await?;
        }
        Ok(())
    }
}
