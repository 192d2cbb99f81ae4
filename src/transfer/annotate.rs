//! Gives videos their calibration and other metadata, as a new version of the lake. The settings come from a command or
//! from a sheet (a spreadsheet with a row for each video), whose names are matched loosely to the videos'.

use super::matching::composed;
use super::settings::{Setting, VideoSettings};
use anyhow::{Context, Result, bail};
use framelake_analysis::messages::listing;
use framelake_analysis::messages::{MAX_SUGGESTIONS, suggestion};
use framelake_lake::entries::Video;
use framelake_lake::metadata::MetadataEntry;
use framelake_lake::{Draft, Snapshot, Writer, hash_of, metadata};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

/// Who gives the settings, which decides what an empty cell means.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    /// A user's command, for which an empty cell changes nothing.
    User,
    /// A job's sheet. A value that it gave earlier is cleared, or reset to one of `defaults`, once its cell or column
    /// is gone.
    Job { sheet: &'a str, defaults: &'a [Setting] },
}

/// What applying the settings did, or would do.
#[derive(Default)]
pub struct Annotated {
    /// The wanted videos that have an entry.
    pub matched: HashSet<String>,
    /// How many videos changed.
    pub changed: usize,
    /// The videos that have an entry but are not wanted.
    pub passed_over: Vec<String>,
    /// Warnings for the user, such as names that match no video.
    pub notes: Vec<String>,
}

/// Ever looser normal forms of a video's name: as it is, in lower case, without folders, and without leading zeros.
const SPELLINGS: [fn(&str) -> String; 4] = [
    str::to_owned,
    |name| composed(name).to_lowercase(),
    |name| SPELLINGS[1](name.rsplit(['/', '\\']).next().unwrap_or(name)),
    // A spreadsheet drops a shot number's leading zeros.
    |name| SPELLINGS[2](name).trim_start_matches('0').into(),
];

/// Whether the folders that `path` names are the last of `folder`'s. An absolute path may be that of another machine,
/// so only its last folder counts.
fn is_in_folder(path: &str, folder: &str) -> bool {
    let is_absolute = path.starts_with('/') || path.contains(":/");
    let named = path.rsplit('/').skip(1).take_while(|name| !["", ".", ".."].contains(name));
    named.take(if is_absolute { 1 } else { usize::MAX }).zip(folder.rsplit('/')).all(|(named, own)| named == own)
}

/// The lake's video names, indexed by each of `SPELLINGS`.
struct NameIndex<'a> {
    videos: &'a BTreeMap<String, Video>,
    by_spelling: [HashMap<String, Vec<&'a str>>; 4],
}

impl<'a> NameIndex<'a> {
    fn new(videos: &'a BTreeMap<String, Video>) -> Self {
        let index = |spell: fn(&str) -> String| videos.keys().map(|name| (spell(name), name.as_str())).into_group_map();
        Self { videos, by_spelling: SPELLINGS.map(index) }
    }

    /// The videos that `name` could mean, under the strictest spelling that gives any. A name with a
    /// folder in it means only a video from a folder of that name.
    fn find(&self, name: &str) -> Vec<&'a str> {
        let stem = Path::new(name).with_extension("").to_string_lossy().into_owned();
        let path = SPELLINGS[1](&name.replace('\\', "/"));
        let same_folder = |video: &&str| match video.rsplit_once('/') {
            Some((folder, _)) if path.contains('/') => {
                format!("/{path}").contains(&format!("/{}/", SPELLINGS[1](folder)))
            }
            _ => self.videos[*video].folder.as_deref().is_none_or(|own| is_in_folder(&path, &SPELLINGS[1](own))),
        };
        let is_its_file = |video: &&str| SPELLINGS[2](name) == SPELLINGS[1](&self.videos[*video].source);
        let spelt = |looseness: usize| {
            let spell = SPELLINGS[looseness];
            let index = &self.by_spelling[looseness];
            let [whole, files] = [name, &stem].map(|name| index.get(&spell(name)).into_iter().flatten().copied());
            let found = whole.chain(files.filter(is_its_file)).filter(same_folder).unique().collect_vec();
            (!found.is_empty()).then_some(found)
        };
        (0..SPELLINGS.len()).find_map(spelt).unwrap_or_default()
    }

    /// Each video's entries. A loose match never adds to the entry that has the video's own name.
    fn assign<'e>(
        &self,
        entries: &'e [VideoSettings],
        notes: &mut Vec<String>,
    ) -> BTreeMap<&'a str, Vec<&'e VideoSettings>> {
        let exact: HashSet<&str> = entries.iter().map(|entry| entry.video.as_str()).collect();
        let mut assigned = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            let VideoSettings { place, video: name, .. } = entry;
            match self.find(name)[..] {
                _ if name.is_empty() => notes.push(format!("{place} names no video")),
                [video] if video == name || !exact.contains(video) => {
                    if name.contains(['/', '\\']) && !video.contains('/') && self.videos[video].folder.is_none() {
                        notes.push(format!("{place}: '{name}' is taken for the video '{video}'"));
                    }
                    assigned.entry(video).or_default().push(entry)
                }
                [] | [_] => {
                    let hint = if entries.len() <= MAX_SUGGESTIONS {
                        suggestion(name, self.videos.keys())
                    } else {
                        String::new()
                    };
                    notes.push(format!("{place}: '{name}' matches no video{hint}"))
                }
                [a, b, ..] => notes.push(format!("{place}: '{name}' is not used, since it could be '{a}' or '{b}'")),
            }
        }
        assigned
    }
}

/// Applies `entries` to the videos that `wanted` keeps, in one commit: either all of them change or none.
pub async fn annotate(
    snapshot: Arc<Snapshot>,
    entries: &[VideoSettings],
    author: Author<'_>,
    wanted: impl Fn(&str) -> bool,
) -> Result<Annotated> {
    let mut outcome = Annotated::default();
    Writer::change(&snapshot, "set", async |latest: &Snapshot| {
        draft(latest, entries, author, &wanted, &mut outcome).await
    })
    .await?;
    Ok(outcome)
}

/// Reports what `annotate` would do, and changes nothing.
pub async fn preview(
    snapshot: &Snapshot,
    entries: &[VideoSettings],
    author: Author<'_>,
    wanted: impl Fn(&str) -> bool,
) -> Result<Annotated> {
    let mut outcome = Annotated::default();
    draft(snapshot, entries, author, wanted, &mut outcome).await.map(|_| outcome)
}

/// Drafts the commit against the version `latest`. A retry calls it again, so it resets `outcome`.
pub(super) async fn draft(
    latest: &Snapshot,
    entries: &[VideoSettings],
    author: Author<'_>,
    wanted: impl Fn(&str) -> bool,
    outcome: &mut Annotated,
) -> Result<Draft> {
    *outcome = Annotated::default();
    let videos = latest.videos().await?;
    let mut changed = BTreeMap::new();
    for (name, entries) in NameIndex::new(videos).assign(entries, &mut outcome.notes) {
        if !wanted(name) {
            outcome.passed_over.push(name.into());
            continue;
        }
        let video = apply_entries(videos[name].clone(), &entries, author, &mut outcome.notes)?;
        outcome.matched.insert(name.into());
        if video != videos[name] {
            changed.insert(name, video);
        }
    }
    outcome.changed = changed.len();
    let all = videos.iter().map(|(name, video)| changed.get(name.as_str()).unwrap_or(video));
    let metadata = metadata::types(all, &mut outcome.notes);
    let change = format!("set values of {}", listing(changed.keys()));
    Ok(Draft { change, videos: changed.into_values().collect(), metadata: Some(metadata), ..Draft::default() })
}

/// Applies one video's entries to it, records which values a job's sheet gave, and validates the result.
fn apply_entries(
    mut video: Video,
    entries: &[&VideoSettings],
    author: Author,
    notes: &mut Vec<String>,
) -> Result<Video> {
    let mut given = HashMap::new();
    for entry in entries {
        for setting in &entry.settings {
            if given.insert(&setting.name, &setting.value).is_some_and(|earlier| *earlier != setting.value) {
                bail!("{}: '{}' was already given another {}", entry.place, video.video, setting.name);
            }
            let note = setting.apply(&mut video);
            notes.extend(note.map(|note| format!("{}: {note}", video.video)));
        }
    }
    let mut from_sheet = std::mem::take(&mut video.from_sheet);
    from_sheet.retain(|origin| !given.contains_key(&origin.name));
    if let Author::Job { sheet, defaults } = author {
        let sheet = format!("{:.16}", hash_of(&sheet));
        let is_gone = |origin: &mut MetadataEntry| origin.value == sheet || entries[0].columns.contains(&origin.name);
        for MetadataEntry { name, .. } in from_sheet.extract_if(.., is_gone) {
            let value = defaults.iter().find(|default| default.name == name).and_then(|default| default.value.clone());
            Setting { name, value }.apply(&mut video);
        }
        from_sheet.extend(given.into_keys().map(|name| MetadataEntry { name: name.clone(), value: sheet.clone() }));
    }
    video.from_sheet = from_sheet.into_iter().sorted_by(|a, b| a.name.cmp(&b.name)).collect();
    video
        .selection()
        .and(video.calibration())
        .and(video.check_scale())
        .with_context(|| format!("{}: '{}'", entries[0].place, video.video))?;
    Ok(video)
}
