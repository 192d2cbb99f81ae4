//! Decides what each film that has been read changes in the newest version.

use super::growth::{self, Growth};
use super::read::Read;
use super::{Change, IngestOptions, Ingested};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::messages::listing;
use framelake_formats::video::{Clock, Timing};
use framelake_lake::entries::{Tombstone, Video};
use framelake_lake::{Draft, Removal, Snapshot, StoreFailure};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A file that is touched each night would add one each night.
const KEPT_ORIGINS: usize = 8;

struct Drafter<'a> {
    latest: &'a Snapshot,
    options: &'a IngestOptions,
    committed: &'a BTreeMap<String, Video>,
    /// The videos that jobs must leave out, by their content.
    removed: BTreeMap<String, Tombstone>,
    by_content: HashMap<&'a str, &'a str>,
    drafted: BTreeMap<&'a str, Video>,
    renumbered: BTreeSet<String>,
    draft: Draft,
}

pub async fn draft(
    latest: &Snapshot,
    films: &[Read],
    options: &IngestOptions,
    outcomes: &mut Vec<Result<Ingested>>,
) -> Result<Draft> {
    let committed = latest.videos().await?;
    let mut drafter = Drafter {
        latest,
        options,
        committed,
        removed: if options.are_a_jobs { latest.removed().await? } else { BTreeMap::new() },
        by_content: committed.values().map(|video| (video.content.as_str(), video.video.as_str())).collect(),
        drafted: BTreeMap::new(),
        renumbered: BTreeSet::new(),
        draft: Draft::default(),
    };
    outcomes.clear();
    for film in films {
        match drafter.add(film).await.with_context(|| film.source.path().display().to_string()) {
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
    Ok(Draft { change, videos: drafted.into_values().collect(), removal, ..draft })
}

impl<'a> Drafter<'a> {
    fn video(&self, name: &str) -> Option<&Video> {
        self.drafted.get(name).or(self.committed.get(name))
    }

    async fn add(&mut self, film: &'a Read) -> Result<Ingested> {
        let new = &film.video;
        let twin = self.by_content.get(new.content.as_str()).copied();
        if let Some(left_out) = self.leave_out(film).filter(|_| twin.is_none()) {
            self.draft.removed.extend(new.origins.iter().map(|origin| Tombstone::by(origin, &left_out)));
            return Ok(Ingested { video: left_out, change: Change::LeftOut, notes: vec![] });
        }
        let mut name = new.video.as_str();
        let mut notes = film.notes.clone();
        // Two stills may well be alike, as blank ones are.
        if let Some(twin) = twin.filter(|_| new.frames > 1 && self.video(name).is_none() && !self.options.duplicates) {
            notes = vec![format!("'{name}' has the same frames, so it is not added")];
            name = twin;
        }
        let existing = self.video(name).cloned();
        let (mut video, mut change) = match &existing {
            None if film.segments.is_empty() || film.growth.is_some() => {
                bail!("another run removed the video '{name}' meanwhile: ingest it again")
            }
            None => (new.clone(), Change::Added),
            Some(existing) if existing.content == new.content => (with_header(existing, new), Change::Updated),
            Some(existing) => (self.completed(existing, film).await?, Change::Completed),
        };
        video.origins = video.origins.iter().chain(&new.origins).unique().tail(KEPT_ORIGINS).cloned().collect();
        // What the user says of a copy is not said of the video that it is a copy of.
        if existing.is_none() || !self.options.are_a_jobs && name == new.video {
            video = self.options.applied(video, &mut notes)?;
        }
        if existing.as_ref() == Some(&video) {
            change = Change::Unchanged;
        } else {
            self.drafted.insert(name, video.clone());
        }
        if matches!(change, Change::Added | Change::Completed) {
            self.draft.segments.extend(film.segments.iter().cloned());
            self.by_content.entry(&new.content).or_insert(name);
            notes.extend(twin.map(|twin| format!("it has the same frames as the video '{twin}'")));
        }
        if change == Change::Completed && matches!(film.growth, Some((Growth::Renumbered, _))) {
            self.renumbered.insert(name.into());
        }
        Ok(Ingested { video, change, notes })
    }

    /// The film under the name by which a user removed it, if one did.
    fn leave_out(&self, Read { video: film, removed_part, .. }: &Read) -> Option<Video> {
        let removed = self.removed.get(removed_part.as_ref().unwrap_or(&film.content))?;
        (film.frames > 1 || removed.video == film.video).then(|| Video { video: removed.video.clone(), ..film.clone() })
    }

    async fn completed(&self, existing: &Video, film: &Read) -> Result<Video> {
        let Some((growth, _)) = film.growth.as_ref().filter(|(_, content)| *content == existing.content) else {
            bail!(
                "the lake already has a video '{}' with other content: rename the file, or ingest the folder above it. If that video is wrong, `framelake remove video` takes it out",
                existing.video
            );
        };
        ensure!(!self.drafted.contains_key(existing.video.as_str()), "another film has just changed that video");
        if *growth == Growth::Renumbered {
            growth::check_renumbering(self.latest, existing).await?;
        }
        let Video { frames, content, timing, .. } = film.video.clone();
        let timing = Timing { given_fps: existing.timing.given_fps, ..timing };
        Ok(Video { frames, content, timing, ..existing.clone() })
    }
}

/// A camera's header may come after the film that it describes.
fn with_header(existing: &Video, film: &Video) -> Video {
    if film.timing.clock != Clock::Header || existing.timing.clock == Clock::Header {
        return existing.clone();
    }
    Video { timing: Timing { given_fps: existing.timing.given_fps, ..film.timing.clone() }, ..existing.clone() }
}
