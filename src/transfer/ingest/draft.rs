//! Turns staged videos, whose frames are read and uploaded but not yet visible, into the draft of one commit. Each is
//! added, completes or updates a stored video, or is left out. A video's `content` is the hash of its frames.
//!
//! A segment is a file of consecutive frames, and a tombstone records a video that a user has removed.

use super::growth::{self, Growth};
use super::options::IngestOptions;
use super::outcome::{Change, Ingested};
use super::read::StagedVideo;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::messages::listing;
use framelake_formats::video::{Clock, Timing};
use framelake_lake::entries::{Tombstone, Video};
use framelake_lake::{Draft, Removal, Snapshot, StoreFailure, metadata};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// How many origins (fingerprints of source files) a video keeps. A file that is touched each night would add one each
/// night.
const MAX_ORIGINS: usize = 8;

/// The state of a draft while videos are added to it.
struct Drafter<'a> {
    latest: &'a Snapshot,
    options: &'a IngestOptions,
    committed: &'a BTreeMap<String, Video>,
    /// The videos that jobs must leave out, by their content.
    removed: BTreeMap<String, Tombstone>,
    /// The name of the committed or drafted video that has each content.
    by_content: HashMap<&'a str, &'a str>,
    /// The videos that the draft adds or changes.
    drafted: BTreeMap<&'a str, Video>,
    /// The videos whose stored frames are dropped, since new frames came before or between them.
    renumbered: BTreeSet<String>,
    draft: Draft,
}

/// Drafts the commit against the version `latest`, and replaces `outcomes` with one for each staged video. Only a
/// failure of the store is an error.
pub async fn draft(
    latest: &Snapshot,
    staged_videos: &[StagedVideo],
    options: &IngestOptions,
    outcomes: &mut Vec<Result<Ingested>>,
) -> Result<Draft> {
    let committed = latest.videos().await?;
    let mut drafter = Drafter {
        latest,
        options,
        committed,
        removed: if options.from_job { latest.removed().await? } else { BTreeMap::new() },
        by_content: committed.values().map(|video| (video.content.as_str(), video.video.as_str())).collect(),
        drafted: BTreeMap::new(),
        renumbered: BTreeSet::new(),
        draft: Draft::default(),
    };
    outcomes.clear();
    for staged in staged_videos {
        match drafter.add(staged).await.with_context(|| staged.source.path().display().to_string()) {
            Err(error) if error.is::<StoreFailure>() => return Err(error),
            outcome => outcomes.push(outcome),
        }
    }
    let Drafter { drafted, renumbered, draft, .. } = drafter;
    let change = match drafted.is_empty() {
        true => format!("leave out {}", listing(draft.removed.iter().map(|removed| &removed.video))),
        false => format!("ingest {}", listing(drafted.keys())),
    };
    let removal = (!renumbered.is_empty()).then_some(Removal::Videos(renumbered));
    // A step is stored in the videos' metadata, which may then have new columns.
    let all = committed.values().filter(|video| !drafted.contains_key(&*video.video)).chain(drafted.values());
    let metadata =
        (options.quantisation.step.is_some() && !drafted.is_empty()).then(|| metadata::types(all, &mut vec![]));
    Ok(Draft { change, videos: drafted.into_values().collect(), removal, metadata, ..draft })
}

impl<'a> Drafter<'a> {
    /// The video of this name as the draft has it so far.
    fn video(&self, name: &str) -> Option<&Video> {
        self.drafted.get(name).or(self.committed.get(name))
    }

    /// Decides what one staged video changes, and adds that to the draft.
    async fn add(&mut self, staged: &'a StagedVideo) -> Result<Ingested> {
        let new = &staged.video;
        let twin = self.by_content.get(new.content.as_str()).copied();
        if let Some(left_out) = self.leave_out(staged).filter(|_| twin.is_none()) {
            self.draft.removed.extend(new.origins.iter().map(|origin| Tombstone::for_origin(origin, &left_out)));
            return Ok(Ingested { video: left_out, change: Change::LeftOut, notes: vec![] });
        }
        let mut name = new.video.as_str();
        let mut notes = staged.notes.clone();
        // Two stills may well be alike, as blank ones are.
        if let Some(twin) = twin.filter(|_| new.frames > 1 && self.video(name).is_none() && !self.options.duplicates) {
            notes = vec![format!("'{name}' has the same frames, so it is not added")];
            name = twin;
        }
        let existing = self.video(name).cloned();
        let (mut video, mut change) = match &existing {
            None if staged.segments.is_empty() || staged.growth.is_some() => {
                bail!("another run removed the video '{name}' meanwhile: ingest it again")
            }
            None => (new.clone(), Change::Added),
            Some(existing) if existing.content == new.content => (with_header(existing, new), Change::Updated),
            Some(existing) => (self.completed(existing, staged).await?, Change::Completed),
        };
        video.origins = video.origins.iter().chain(&new.origins).unique().tail(MAX_ORIGINS).cloned().collect();
        // What the user says of a copy is not said of the video that it is a copy of.
        if existing.is_none() || !self.options.from_job && name == new.video {
            video = self.options.apply_to(video, &mut notes)?;
        }
        if existing.as_ref() == Some(&video) {
            change = Change::Unchanged;
        } else {
            self.drafted.insert(name, video.clone());
        }
        if matches!(change, Change::Added | Change::Completed) {
            self.draft.segments.extend(staged.segments.iter().cloned());
            self.by_content.entry(&new.content).or_insert(name);
            notes.extend(twin.map(|twin| format!("it has the same frames as the video '{twin}'")));
        }
        if change == Change::Completed && matches!(staged.growth, Some((Growth::Renumbered, _))) {
            self.renumbered.insert(name.into());
        }
        Ok(Ingested { video, change, notes })
    }

    /// The staged video under the name by which a user removed it, if one did.
    fn leave_out(&self, StagedVideo { video: staged, removed_part, .. }: &StagedVideo) -> Option<Video> {
        let removed = self.removed.get(removed_part.as_ref().unwrap_or(&staged.content))?;
        (staged.frames > 1 || removed.video == staged.video)
            .then(|| Video { video: removed.video.clone(), ..staged.clone() })
    }

    /// `existing` with the further frames of the staged video. Any other difference in content is an error.
    async fn completed(&self, existing: &Video, staged: &StagedVideo) -> Result<Video> {
        let Some((growth, _)) = staged.growth.as_ref().filter(|(_, content)| *content == existing.content) else {
            bail!(
                "the lake already has a video '{}' with other content: give this one another name. For a file, rename it, or ingest the folder above it. If that video is wrong, `framelake remove video` takes it out",
                existing.video
            );
        };
        ensure!(!self.drafted.contains_key(existing.video.as_str()), "another film has just changed that video");
        if *growth == Growth::Renumbered {
            growth::check_renumbering(self.latest, existing).await?;
        }
        let Video { frames, content, timing, .. } = staged.video.clone();
        let timing = Timing { given_fps: existing.timing.given_fps, ..timing };
        Ok(Video { frames, content, timing, ..existing.clone() })
    }
}

/// `existing` with the timing from a camera's header file, which may arrive after the video that it describes.
fn with_header(existing: &Video, staged: &Video) -> Video {
    if staged.timing.clock != Clock::Header || existing.timing.clock == Clock::Header {
        return existing.clone();
    }
    Video { timing: Timing { given_fps: existing.timing.given_fps, ..staged.timing.clone() }, ..existing.clone() }
}
