//! Finds the frame of the lake that a label file or a table's row is about, by frame number or by the name of the
//! frame's source file. An ambiguous name is an error.

use anyhow::{Context, Result, anyhow, bail, ensure};
use framelake_analysis::messages::{MAX_SUGGESTIONS, suggestion};
use framelake_formats::video::{Clock, image_stem, is_video_file};
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, segment};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// A video's name and a frame's number.
pub type FrameId = (String, i64);

/// Stands for the slashes in the names of a flat export.
pub const FLAT_SEPARATOR: &str = "__";

/// What the name `shot/000012.png` means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Naming {
    /// Frame 12, as `export` writes it
    Frame,
    /// The frame that was ingested from a file called 000012
    Source,
}

/// An index of one lake version's frames, by the names that label files may use.
pub struct FrameIndex<'a> {
    pub videos: &'a BTreeMap<String, Video>,
    /// The videos by their normalised names, for names that a spreadsheet or another system has respelt.
    respelt: HashMap<String, Vec<&'a Video>>,
    /// Each frame that was a file of its own, with its path, by the last part of that path.
    by_stem: HashMap<String, Vec<(PathBuf, FrameId)>>,
    /// The "did you mean" hint for each unknown name. Hints are slow to make, so their number is limited.
    suggestions: Mutex<HashMap<String, String>>,
}

/// `name` in Unicode NFKC: each accent in one character, where macOS writes two, and with plain spaces.
pub fn composed(name: &str) -> Cow<'_, str> {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfkc().normalize(name)
}

/// `name` in NFKC and without leading zeros, which a spreadsheet drops from a shot number.
fn respelt(name: &str) -> String {
    composed(name.trim_start_matches('0')).into()
}

impl<'a> FrameIndex<'a> {
    /// An index that finds frames by number alone, and so needs to read no source file names.
    pub async fn numbered(snapshot: &'a Snapshot) -> Result<Self> {
        let videos = snapshot.videos().await?;
        Ok(Self {
            videos,
            respelt: videos.values().into_group_map_by(|video| respelt(&video.video)),
            by_stem: HashMap::new(),
            suggestions: Mutex::default(),
        })
    }

    /// An index that finds frames by number and by source file name.
    pub async fn load(snapshot: &'a Snapshot) -> Result<Self> {
        let videos = snapshot.videos().await?;
        let mut paths = videos
            .values()
            .filter(|video| video.frames == 1)
            .map(|video| (PathBuf::from(&video.video), (video.video.clone(), 0)))
            .collect_vec();
        let may_be_sequence =
            |video: &Video| !is_video_file(video.source.as_ref()) || video.timing.clock == Clock::None;
        let segments = snapshot
            .segments()
            .await?
            .values()
            .filter(|segment| videos.get(&segment.video).is_some_and(may_be_sequence));
        let reads =
            segments.map(async |segment| anyhow::Ok((segment, segment::read_stamps(&snapshot.store, segment).await?)));
        let mut reads = futures::stream::iter(reads).buffered(16);
        while let Some((segment, stamps)) = reads.try_next().await? {
            let files =
                (segment.first_frame..).zip(stamps).filter_map(|(frame, stamp)| Some((frame, stamp.source_file?)));
            // A still is named by its file already.
            let files = files.filter(|(_, file)| *file != videos[&segment.video].source);
            paths
                .extend(files.map(|(frame, file)| {
                    (Path::new(&segment.video).join(stem(&file)), (segment.video.clone(), frame))
                }));
        }
        let by_stem = paths
            .into_iter()
            .into_group_map_by(|(path, _)| path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        Ok(Self { by_stem, ..Self::numbered(snapshot).await? })
    }

    /// The video of this name, or else the only one whose normalised name is the same.
    pub fn video(&self, name: &str) -> Result<&'a Video> {
        let only = || self.respelt.get(&respelt(name))?.iter().copied().exactly_one().ok();
        self.videos
            .get(name)
            .or_else(only)
            .with_context(|| format!("the lake has no video '{name}'{}", self.suggest(name)))
    }

    /// A hint at a similar video name, to end an error message. It may be empty.
    fn suggest(&self, name: &str) -> String {
        let mut made = self.suggestions.lock().expect("nothing panics under this lock");
        if made.len() < MAX_SUGGESTIONS && !made.contains_key(name) {
            made.insert(name.into(), suggestion(name, self.videos.keys()));
        }
        made.get(name).cloned().unwrap_or_default()
    }

    /// Refuses labels that have the frame after a video's last and not its first. All others would be one frame late.
    pub fn check_counted_from_zero<'n>(&self, labelled: impl Iterator<Item = (&'n str, i64)>) -> Result<()> {
        for (name, (first, last)) in labelled
            .map(|(name, frame)| (name, (frame, frame)))
            .into_grouping_map()
            .reduce(|a, _, b| (a.0.min(b.0), a.1.max(b.1)))
        {
            ensure!(
                first == 0 || !self.video(name).is_ok_and(|video| video.frames == last && first < last),
                "the labels of '{name}' reach frame {last}, one past its last, so they seem to count from 1: number them from 0"
            );
        }
        Ok(())
    }

    /// The frame with this number, or an error if the lake lacks the video or the frame.
    pub fn by_number(&self, video: &str, frame: i64) -> Result<FrameId> {
        let Video { video, frames, .. } = self.video(video)?;
        ensure!(
            (0..*frames).contains(&frame),
            "the video '{video}' has the frames 0 to {}, and no frame {frame}",
            frames - 1
        );
        Ok((video.into(), frame))
    }

    /// The frame whose source file has this name, with or without its extension. As far as both
    /// name folders, those must agree.
    pub fn by_source(&self, name: &str) -> Result<FrameId> {
        let as_given = [Some(name.into()), image_stem(Path::new(name))].into_iter().flatten();
        for wanted in as_given.clone().chain(as_given.filter_map(|path: PathBuf| without_upload_prefix(&path))) {
            let candidates = wanted.file_name().and_then(|stem| self.by_stem.get(stem.to_str()?)).into_iter().flatten();
            let fitting = candidates.filter(|(path, _)| path.ends_with(&wanted) || wanted.ends_with(path));
            match &fitting
                .max_set_by_key(|(path, _)| *path == wanted)
                .into_iter()
                .map(|(_, frame)| frame)
                .unique()
                .collect_vec()[..]
            {
                [] => {}
                [only] => return Ok((*only).clone()),
                [(a, _), (b, _), ..] => {
                    bail!("'{name}' fits frames of both '{a}' and '{b}': put the video's name before it, as a folder")
                }
            }
        }
        bail!("no frame in the lake came from a file called '{name}', and it is not named <video>/<frame>")
    }

    /// The frame of each of the image files that another file names, in the same order.
    pub fn of_files(&self, files: &[&str], naming: Option<Naming>) -> Result<Vec<Result<FrameId>>> {
        let name = |file: &&str| {
            let file = file.replace('\\', "/");
            let file = Path::new(file.trim_start_matches("./"));
            let name = image_stem(file).unwrap_or(file.into()).to_string_lossy().into_owned();
            self.as_exported(&name).unwrap_or(name)
        };
        self.of_names(files.iter().map(name), naming)
    }

    /// The frame of each path in a tree of label files, in order. The paths have no extensions, and all their folders
    /// count.
    pub fn of_paths(
        &self,
        paths: impl Iterator<Item = String>,
        naming: Option<Naming>,
    ) -> Result<Vec<Result<FrameId>>> {
        let name = |path: String| if path.contains('/') { path } else { self.as_exported(&path).unwrap_or(path) };
        self.of_names(paths.map(name), naming)
    }

    /// The frame of each name, in order. What the names mean is decided for each folder as a whole.
    fn of_names(&self, names: impl Iterator<Item = String>, naming: Option<Naming>) -> Result<Vec<Result<FrameId>>> {
        let by_folder = names.enumerate().into_group_map_by(|(_, name)| Path::new(name).parent().map(Path::to_owned));
        let mut frames = Vec::new();
        for (_, files) in by_folder.into_iter().sorted() {
            let (positions, names): (Vec<_>, Vec<_>) = files.into_iter().unzip();
            frames.extend(positions.into_iter().zip(self.in_folder(&names, naming)?));
        }
        Ok(frames.into_iter().sorted_by_key(|(position, _)| *position).map(|(_, frame)| frame).collect())
    }

    /// `<video>/<frame>`, for a name that a labelling tool has made of an exported one. Tools put folders before
    /// it. To a flat name, Label Studio adds eight digits and a dash, and Roboflow a suffix.
    fn as_exported(&self, name: &str) -> Option<String> {
        let base = name.rsplit('/').next()?;
        let Some((flat, frame)) = base.split("_png.rf.").next()?.rsplit_once(FLAT_SEPARATOR) else {
            let (folder, frame) = name.rsplit_once('/').filter(|_| base.len() >= 6 && self.by_source(name).is_err())?;
            let mut endings =
                [folder].into_iter().chain(folder.match_indices(['/', '=']).map(|(at, _)| &folder[at + 1..]));
            return endings.find(|video| self.videos.contains_key(*video)).map(|video| format!("{video}/{frame}"));
        };
        let bare = flat.split_once('-').filter(|(prefix, _)| prefix.len() == 8).map(|(_, rest)| rest);
        let mut videos =
            [flat].into_iter().chain(bare).flat_map(|flat| [flat.into(), flat.replace(FLAT_SEPARATOR, "/")]);
        let video =
            videos.find(|video: &String| self.videos.contains_key(video)).filter(|_| self.by_source(name).is_err())?;
        Some(format!("{video}/{frame}"))
    }

    /// The frame of each file in one folder, from its name without the extension.
    fn in_folder(&self, names: &[String], naming: Option<Naming>) -> Result<Vec<Result<FrameId>>> {
        let numbered = |name: &String| {
            let (video, number) = split_number(name).context("it is not named <video>/<frame>.png")?;
            self.by_number(video, number)
        };
        let by_frame = names.iter().map(numbered).collect_vec();
        let by_source = names.iter().map(|name| self.by_source(name)).collect_vec();
        let [frames, sources] = [&by_frame, &by_source].map(|matches| matches.iter().flatten().collect_vec());
        // Files numbered from 1 fit both ways, one frame apart. Only a whole fit settles that.
        let by_frame = match naming {
            Some(Naming::Frame) => by_frame,
            Some(Naming::Source) => return Ok(by_source),
            None if frames.is_empty()
                || frames == sources
                || sources.len() == names.len() && frames.len() < names.len() =>
            {
                return Ok(by_source);
            }
            None if sources.is_empty() || frames.len() == names.len() && sources.len() < names.len() => {
                let is_as_exported = names
                    .iter()
                    .filter(|name| split_number(name).is_some())
                    .all(|name| name.rsplit('/').next().is_some_and(|digits| digits.len() >= 6));
                ensure!(
                    is_as_exported || frames.iter().any(|frame| frame.1 == 0),
                    "names such as '{}' could count from 1, or be a camera's numbers: if they count frames from 0, pass --names frame",
                    names[0]
                );
                by_frame
            }
            None => bail!(
                "names such as '{}' could be frame numbers or source files' names: pass --names frame or --names source",
                names[0]
            ),
        };
        self.check_counted_from_zero(names.iter().filter_map(|name| split_number(name)))?;
        Ok(by_frame)
    }
}

/// Groups a table's rows by frame. `frame_of` gives a row's line and frame. Each cause of having no frame is added to
/// `failures` once.
pub fn by_frame<R>(
    table: &Path,
    rows: Vec<R>,
    frame_of: impl Fn(&R) -> (u64, Result<FrameId>),
    failures: &mut Vec<anyhow::Error>,
) -> BTreeMap<FrameId, Vec<R>> {
    let mut matched = BTreeMap::<FrameId, Vec<R>>::new();
    let mut causes = HashSet::new();
    for row in rows {
        match frame_of(&row) {
            (_, Ok(frame)) => matched.entry(frame).or_default().push(row),
            (line, Err(cause)) if causes.insert(cause.to_string()) => {
                failures.push(anyhow!("{}: line {line}: {cause}", table.display()));
            }
            _ => {}
        }
    }
    matched
}

/// A file's own name, if Label Studio has put eight hexadecimal digits and a dash before it.
fn without_upload_prefix(path: &Path) -> Option<PathBuf> {
    let (prefix, name) = path.file_name()?.to_str()?.split_once('-')?;
    (prefix.len() == 8 && prefix.chars().all(|c| c.is_ascii_hexdigit())).then(|| name.into())
}

/// Splits `<video>/<frame>` into the name and the number.
fn split_number(name: &str) -> Option<(&str, i64)> {
    name.rsplit_once('/').and_then(|(video, digits)| Some((video, digits.parse().ok()?)))
}

fn stem(file: &str) -> String {
    Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into()
}
