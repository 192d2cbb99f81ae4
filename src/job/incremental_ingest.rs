//! A job's `[[ingest]]` step, which ingests what is new in a folder or bucket and applies the sheet, a spreadsheet with
//! a row of metadata for each video.
//!
//! A source is recognised by its origin, a hash of its files' names, sizes and times, so one that the lake has is
//! neither fetched nor opened. A file group is a set of files that must be looked at together, and a batch is what is
//! fetched and ingested at once.

use super::context::{JobContext, Mode};
use super::file::Ingest;
use super::location::{ListedFile, Location};
use super::summary::IngestSummary;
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
const CONCURRENT_FETCHES: usize = 8;

/// A video that a job has ingested before.
struct KnownVideo {
    frames: i64,
    /// The video's name, if a user has removed it since.
    removed_as: Option<String>,
}

/// Files that must be looked at together.
#[derive(Default)]
struct FileGroup {
    /// Whether any source among the files is to be ingested.
    is_due: bool,
    files: Vec<PathBuf>,
}

/// The state of one ingest step while it runs.
struct IngestRun<'a> {
    step: &'a Ingest,
    context: &'a JobContext,
    location: Location,
    files: BTreeMap<PathBuf, ListedFile>,
    listed_at: SystemTime,
    /// The videos that jobs have ingested, by origin.
    known: HashMap<String, KnownVideo>,
    /// The videos that the sheet applies to: those from this location, though their files may be gone, and the rest of
    /// the campaign.
    own_videos: HashSet<String>,
    summary: &'a mut IngestSummary,
}

/// Runs one step, and advances `snapshot` past its commits. Only the lake's failure is an error; any other goes into
/// `summary`.
pub async fn run(
    snapshot: &mut Arc<Snapshot>,
    step: &Ingest,
    context: &JobContext,
    summary: &mut IngestSummary,
) -> Result<()> {
    let names_one_video = step.is_manual && video::parts_of(Path::new(&step.from)).is_some();
    let (folder, only) = step
        .from
        .rsplit_once('/')
        .filter(|_| names_one_video)
        .map_or((&step.from[..], None), |(folder, name)| (folder, Some(name)));
    let location = Location::open(folder, context.patience)?;
    let listed_at = SystemTime::now();
    let videos = snapshot.videos().await?.values();
    let mut known = HashMap::new();
    for Tombstone { origin, video, frames } in snapshot.removed().await?.into_values() {
        if !snapshot.videos().await?.contains_key(&video) {
            known.insert(origin, KnownVideo { frames, removed_as: Some(video) });
        }
    }
    for video in videos.clone() {
        known.extend(
            video.origins.iter().map(|origin| (origin.clone(), KnownVideo { frames: video.frames, removed_as: None })),
        );
    }
    let prefix = origin_prefix(&location);
    let is_own = |video: &&Video| {
        video.origins.iter().any(|origin| origin.starts_with(&prefix))
            || (step.campaign.is_some() && video.campaign == step.campaign)
    };
    let own_videos = videos.filter(is_own).map(|video| video.video.clone()).collect();
    summary.from = if step.is_manual { step.from.clone() } else { location.address.clone() };
    let (known, own_videos) = if step.is_manual { Default::default() } else { (known, own_videos) };
    let mut source =
        IngestRun { step, context, location, files: BTreeMap::new(), listed_at, known, own_videos, summary };
    match source.run(snapshot, only).await {
        Err(error) if error.is::<StoreFailure>() => return Err(error),
        outcome => outcome.unwrap_or_else(|error| source.fail(&error)),
    }
    Ok(())
}

/// The start that the origins of all sources from one location share.
fn origin_prefix(location: &Location) -> String {
    format!("{:.16}:", hash_of(&location.address))
}

impl IngestRun<'_> {
    /// Lists the location, ingests what is due, and applies the sheet. With `only`, just the source of that name is
    /// taken.
    async fn run(&mut self, snapshot: &mut Arc<Snapshot>, only: Option<&str>) -> Result<()> {
        for file in self.location.list().await? {
            match file {
                Ok(file) => drop(self.files.insert(file.path.clone(), file)),
                Err(error) => self.fail(&error),
            }
        }
        if let Some(is_part) = only.map(|name| self.location.root.join(name)).as_deref().and_then(video::parts_of) {
            self.files.retain(|path, _| is_part(path));
        }
        let groups = self.due_groups();
        ensure!(!groups.is_empty() || !self.step.is_manual, "{}: there is no film or image there", self.step.from);
        if self.context.mode == Mode::Real {
            self.fetch_and_ingest(snapshot, groups).await?;
        }
        self.apply_sheet(snapshot).await
    }

    /// Records a failure in the summary.
    fn fail(&mut self, error: &anyhow::Error) {
        self.summary.failed.push(self.location.named(&describe(error)));
    }

    /// The origin of the source that consists of `files`.
    fn origin(&self, files: &[PathBuf]) -> String {
        let state = |path: &PathBuf| {
            (relative_name(&self.location.root, path), self.files.get(path).map(|file| (file.size, &file.version)))
        };
        origin_prefix(&self.location) + &hash_of(&files.iter().map(state).collect_vec())
    }

    /// Whether a job has ingested these files as a video of at least `min_frames` frames. A removed one is noted in
    /// the summary.
    fn recognise(&mut self, files: &[PathBuf], min_frames: i64) -> bool {
        let known = self.known.get(&self.origin(files)).filter(|known| known.frames >= min_frames);
        self.summary.removed.extend(known.and_then(|known| known.removed_as.clone()));
        known.is_some()
    }

    /// Whether all of `files` have stayed unchanged for the step's settling time.
    fn is_settled<'f>(&self, files: impl IntoIterator<Item = &'f PathBuf>) -> bool {
        let age = |file: &ListedFile| self.listed_at.duration_since(file.changed).unwrap_or_default();
        files.into_iter().filter_map(|path| self.files.get(path)).all(|file| age(file) >= self.step.settle)
    }

    /// A source's files in a few words, for the summary.
    fn describe(&self, files: &[PathBuf]) -> String {
        let first = self.location.named(&files[0].to_string_lossy());
        if files.len() > 1 { format!("{first} and {} more", files.len() - 1) } else { first }
    }

    /// The file groups that hold something to ingest. The names of a folder's sequences depend on all its images, so
    /// those are one group.
    fn due_groups(&mut self) -> Vec<Vec<PathBuf>> {
        let mut paths = self.files.keys().cloned().collect_vec();
        let recordings = video::take_recordings(&mut paths, self.step.parts);
        // By name alone, a TIFF of many pages would pass for a frame of a sequence.
        paths.retain(|path| !video::may_be_stack(path) || !self.recognise(std::slice::from_ref(path), 2));
        paths.extend(recordings.iter().flat_map(|recording| recording.files()));
        let Candidates { videos, skipped } = video::candidates(paths, self.step.grouping());
        self.summary.skipped = skipped.map(|file| self.location.named(&file.to_string_lossy()));
        let mut groups = BTreeMap::<PathBuf, FileGroup>::new();
        for Candidate { files, headers, folder } in videos {
            if files.is_empty() {
                self.summary.waiting.push(self.describe(&headers));
                continue;
            }
            let mut is_due = !self.recognise(&files, 1);
            if is_due && !self.is_settled(files.iter().chain(&headers)) {
                // Numbered TIFFs may turn out to be videos of their own, of which some are complete.
                let may_be_whole = |file: &PathBuf| video::may_be_stack(file) && self.is_settled([file]);
                is_due = self.context.mode == Mode::Real && files.iter().any(may_be_whole);
                if !is_due {
                    self.summary.waiting.push(self.describe(&files));
                }
            } else if is_due && self.context.mode == Mode::Dry {
                self.summary.new.push(self.describe(&files));
            }
            let group = groups.entry(folder.unwrap_or_else(|| files[0].clone())).or_default();
            group.is_due |= is_due;
            group.files.extend(files.into_iter().chain(headers));
        }
        // Several videos may have one header.
        groups
            .into_values()
            .filter(|group| group.is_due)
            .map(|group| group.files.into_iter().unique().collect())
            .collect()
    }

    /// Ingests the groups. A bucket's files are fetched in batches of about `BATCH_BYTES`.
    async fn fetch_and_ingest(&mut self, snapshot: &mut Arc<Snapshot>, groups: Vec<Vec<PathBuf>>) -> Result<()> {
        if !self.location.is_bucket() {
            return self.ingest(snapshot, groups.concat()).await;
        }
        let mut batch = Vec::new();
        let mut bytes = 0;
        for group in groups {
            let mut held = Vec::new();
            let mut is_whole = true;
            let has_header = group.iter().any(|path| video::image_stem(path).is_none());
            let is_split = !video::take_recordings(&mut group.clone(), self.step.parts).is_empty();
            let mut waiting = &group[..];
            while !waiting.is_empty() {
                let paths = waiting.split_off(..self.next_fetches(waiting)).unwrap_or_default();
                if !batch.is_empty() && bytes + self.size_of(&held) + self.size_of(paths) > BATCH_BYTES {
                    self.ingest(snapshot, std::mem::take(&mut batch)).await?;
                    bytes = 0;
                }
                let fetched = futures::future::join_all(paths.iter().map(|path| self.fetch(path))).await;
                for (path, outcome) in paths.iter().zip(fetched) {
                    match outcome {
                        // A TIFF stack needs no other file, so a folder of stacks need not fit on the disk.
                        Ok(()) if !has_header && !is_split && video::is_stack(path) => {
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
            // A sequence without one of its frames would be stored as another video.
            if is_whole {
                bytes += self.size_of(&held);
                batch.extend(held);
            } else {
                self.location.drop_copies(&held)?;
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
        (1..=paths.len().min(CONCURRENT_FETCHES)).take_while(fits).last().unwrap_or(1)
    }

    async fn fetch(&self, path: &Path) -> Result<()> {
        ensure!(self.location.fetch(path).await?, "{} is gone", path.display());
        Ok(())
    }

    /// Ingests the new and settled sources among `paths`, and deletes any fetched copies.
    async fn ingest(&mut self, snapshot: &mut Arc<Snapshot>, paths: Vec<PathBuf>) -> Result<()> {
        let found = video::search_files(&self.location.root, paths.clone(), self.step.grouping());
        found.failures.iter().for_each(|error| self.fail(error));
        let mut inputs = Vec::new();
        for (name, source) in found.videos {
            let files = source.files();
            if self.recognise(&files, 1) {
                continue;
            } else if self.is_settled(&files) {
                inputs.push(VideoSource { name, source, origin: Some(self.origin(&files)) });
            } else if !self.summary.waiting.contains(&self.describe(&files)) {
                self.summary.waiting.push(self.describe(&files));
            }
        }
        if !inputs.is_empty() {
            let options = IngestOptions {
                campaign: self.step.campaign.clone(),
                fps: self.step.fps,
                mm_per_px: self.step.mm_per_px,
                from_job: !self.step.is_manual,
                duplicates: self.step.duplicates,
                quantisation: self.step.quantisation()?,
            };
            tracing::info!("ingesting {} film(s) from {}", inputs.len(), self.location.address);
            let progress = self.context.progress.start(Activity::Ingest);
            *snapshot = ingest(snapshot.clone(), inputs, &options, &progress, |outcome| self.record(outcome)).await?;
        }
        self.location.drop_copies(&paths)
    }

    /// Adds one source's result to the summary.
    fn record(&mut self, outcome: Result<Ingested>) {
        match outcome.map_err(anyhow::Error::downcast::<StillChanging>) {
            Ok(Ingested { video, change: Change::LeftOut, .. }) => drop(self.summary.removed.insert(video.video)),
            Ok(Ingested { video, change, notes }) => {
                self.summary.notes.extend(notes.iter().map(|note| format!("{}: {note}", video.video)));
                if matches!(change, Change::Added | Change::Completed) {
                    self.summary.new.push(video.video.clone());
                }
                self.own_videos.insert(video.video);
            }
            Err(Ok(StillChanging(path))) => self.summary.waiting.push(self.describe(&[path])),
            Err(Err(error)) => self.fail(&error),
        }
    }

    /// Applies the step's sheet. This happens on every run, since a shot's row is often filled in after its video has
    /// come.
    async fn apply_sheet(&mut self, snapshot: &mut Arc<Snapshot>) -> Result<()> {
        self.summary.videos = self.own_videos.len();
        let Some(sheet) = &self.step.sheet else { return Ok(()) };
        let (folder, name) = sheet.rsplit_once('/').context("the sheet is not a file")?;
        let location = Location::open(folder, self.context.patience)?;
        let read = async {
            let path = location.root.join(name);
            ensure!(location.fetch(&path).await?, "the sheet {sheet} does not exist");
            read_sheet(&path)
        };
        let entries = read.await.map_err(|error| anyhow::anyhow!(location.named(&describe(&error))))?;
        if self.own_videos.is_empty() {
            return Ok(());
        }
        let wanted = |video: &str| self.own_videos.contains(video);
        let Ingest { campaign, fps, mm_per_px, is_manual, .. } = self.step;
        let defaults = [
            (CAMPAIGN, campaign.clone()),
            (FPS, fps.map(|fps| fps.to_string())),
            (SCALE, mm_per_px.map(|scale| scale.to_string())),
        ];
        let defaults = defaults.map(|(name, value)| settings::Setting { name: name.into(), value });
        let author = if *is_manual { Author::User } else { Author::Job { sheet, defaults: &defaults } };
        let outcome = match self.context.mode {
            Mode::Dry => preview(snapshot, &entries, author, wanted).await?,
            Mode::Real => annotate(snapshot.clone(), &entries, author, wanted).await?,
        };
        outcome.notes.iter().for_each(|note| tracing::warn!("{}", location.named(note)));
        if !outcome.passed_over.is_empty() {
            let names = listing(&outcome.passed_over);
            tracing::warn!(
                "{sheet} is not applied to {names}, from another folder and campaign: use `framelake set --sheet`"
            );
        }
        self.summary.changed_by_sheet = outcome.changed;
        self.summary.not_in_sheet = self.own_videos.difference(&outcome.matched).cloned().sorted().collect();
        if outcome.changed > 0 {
            *snapshot = Snapshot::latest(snapshot.store.clone()).await?;
        }
        Ok(())
    }
}
