//! Finds the videos in the files and folders that a user names, and gives each its name.

use super::numbering::{Dash, FileGroup, group};
use super::photron;
use super::recording::{Recording, take_recordings};
use super::sequence::Numbers;
use super::skipped::SkippedFiles;
use super::source::{Source, is_stack};
use super::tiff;
use crate::file_type::{FileType, is_tiff, may_be_stack};
use crate::tree::{self, relative_name};
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// How images are joined into sequences.
#[derive(Clone, Copy, Default)]
pub struct Grouping {
    /// Whether each image is a video of its own, so that none are joined.
    pub stills: bool,
    /// What the user says that a dash before a frame's number is.
    pub dash: Option<Dash>,
    /// What the user says that the numbers in the names are.
    pub numbers: Option<Numbers>,
    /// Whether stacks whose names differ only in a last number are the parts of one recording.
    pub parts: bool,
}

/// The videos that a search found, the files that it skipped, and its errors.
#[derive(Default)]
pub struct SearchResult {
    /// Each video's name and files.
    pub videos: Vec<(String, Source)>,
    pub skipped: SkippedFiles,
    pub failures: Vec<anyhow::Error>,
}

/// Finds the videos in these files and folders. A failure is recorded, and the search goes on.
pub fn search(paths: &[PathBuf], grouping: Grouping) -> SearchResult {
    let mut found = SearchResult::default();
    let joined = found.add_named_recordings(paths, grouping);
    for path in paths.iter().filter(|path| !joined.contains(*path)) {
        if let Err(error) = found.add_path(path, grouping) {
            found.failures.push(error.context(path.display().to_string()));
        }
    }
    found.deduplicated()
}

/// The videos in some of the files below `root`, named as if those were all of them.
pub fn search_files(root: &Path, files: Vec<PathBuf>, grouping: Grouping) -> SearchResult {
    let mut found = SearchResult::default();
    if let Err(error) = found.add_tree(root, files, grouping) {
        found.failures.push(error.context(root.display().to_string()));
    }
    found.deduplicated()
}

impl SearchResult {
    /// Drops repeats, since a Photron video is found both by its frames and by its header. Two videos in one folder
    /// that would have one name are a failure, and neither is taken, since the first may be the wrong one.
    fn deduplicated(mut self) -> Self {
        let videos = self.videos.into_iter().unique_by(|(name, source)| (name.clone(), source.files())).collect_vec();
        let place = |(name, source): &(String, Source)| (name.clone(), source.files()[0].parent().map(Path::to_owned));
        let namesakes = videos.iter().into_group_map_by(|video| place(video));
        let counts = videos.iter().counts_by(place);
        for ((name, _), namesakes) in
            namesakes.into_iter().filter(|(_, namesakes)| namesakes.len() > 1).sorted_by(|a, b| a.0.cmp(&b.0))
        {
            let files = namesakes.iter().map(|(_, source)| source.files()[0].display().to_string()).join(" and ");
            self.failures.push(anyhow!(
                "{files} would both be the video '{name}': rename one, or move it to a folder of its own"
            ));
        }
        self.videos = videos.into_iter().filter(|video| counts[&place(video)] == 1).collect();
        self
    }

    /// Adds the split recordings of which a user has named any file, and returns the named files among them.
    fn add_named_recordings(&mut self, paths: &[PathBuf], grouping: Grouping) -> HashSet<PathBuf> {
        let stacks = paths.iter().filter(|path| may_be_stack(path) && path.is_file());
        let mut joined = HashSet::new();
        for (folder, named) in stacks.into_group_map_by(|path| path.parent().unwrap_or(path)).into_iter().sorted() {
            let named: HashSet<&PathBuf> = named.into_iter().collect();
            let beside = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
            let mut files = beside.map(|entry| folder.join(entry.file_name())).collect_vec();
            files.retain(|file| !grouping.parts || named.contains(file));
            for recording in take_recordings(&mut files, grouping.parts) {
                let files = recording.files();
                if files.iter().any(|file| named.contains(file)) && self.add_recording(folder, recording) {
                    joined.extend(files);
                }
            }
        }
        joined
    }

    /// Adds a split recording, unless its first file is no stack of one series. Returns whether it has.
    fn add_recording(&mut self, root: &Path, recording: Recording) -> bool {
        let first = &recording.parts[0].1;
        let is_one_video = is_stack(first) && tiff::named_series(first).len() <= 1;
        let name = Some(relative_name(root, &recording.base)).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| relative_name(root, &first.with_extension("")));
        self.videos.extend(is_one_video.then_some((name, Source::Split(recording))));
        is_one_video
    }

    /// Adds a file that the user named, or all videos below a folder.
    fn add_path(&mut self, path: &Path, grouping: Grouping) -> Result<()> {
        if !path.metadata()?.is_dir() {
            self.add_file(path.parent().unwrap_or(path), path.to_owned());
            return Ok(());
        }
        let before = self.videos.len() + self.failures.len();
        let files = tree::files(path).filter_map(|file| file.map_err(|error| self.failures.push(error)).ok()).collect();
        self.add_tree(path, files, grouping)?;
        if self.videos.len() + self.failures.len() == before {
            return Err(anyhow!("there is no film or image in this folder"));
        }
        Ok(())
    }

    /// Adds the videos among `files`, which lie below `root`.
    fn add_tree(&mut self, root: &Path, files: Vec<PathBuf>, grouping: Grouping) -> Result<()> {
        let mut files = self.skipped.filter_readable(files);
        let mut folders_with_videos = HashSet::new();
        for recording in take_recordings(&mut files, grouping.parts) {
            let parts = recording.files();
            match self.add_recording(root, recording) {
                true => folders_with_videos.extend(parts[0].parent().map(Path::to_owned)),
                false => files.extend(parts),
            }
        }
        let mut images = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
        for file in files {
            match FileType::of(&file) {
                Some(FileType::PhotronHeader) if photron::describes_export(&file) => {}
                Some(FileType::Still | FileType::Tiff | FileType::Npy) if !grouping.stills && !is_stack(&file) => {
                    images.entry(file.parent().unwrap_or(root).to_owned()).or_default().push(file);
                }
                _ => {
                    folders_with_videos.extend(file.parent().map(Path::to_owned));
                    self.add_file(root, file)
                }
            }
        }
        images.into_iter().try_for_each(|(folder, files)| {
            self.add_images(root, &folder, files, folders_with_videos.contains(&folder), grouping)
        })
    }

    /// Adds one file as a video, or as one video for each series of an OME-TIFF. A Photron header stands for the file
    /// that it describes.
    fn add_file(&mut self, root: &Path, file: PathBuf) {
        let name = relative_name(root, &file.with_extension(""));
        let series = if is_tiff(&file) { tiff::named_series(&file) } else { vec![] };
        if series.len() > 1 {
            let video = |(own, series)| (format!("{name}/{own}"), Source::Series(file.clone(), Box::new(series)));
            return self.videos.extend(series.into_iter().map(video));
        }
        let is_header = FileType::of(&file) == Some(FileType::PhotronHeader);
        let frames = is_header.then(|| photron::companion(&file, &["mraw", "avi", "mp4", "mov", "wmv", "tif"]));
        self.videos.push((name, Source::File(frames.flatten().unwrap_or(file))));
    }

    /// Adds the sequences and single images in `folder`. A folder's only sequence is named by the folder, and several
    /// are named by their files as well.
    fn add_images(
        &mut self,
        root: &Path,
        folder: &Path,
        files: Vec<PathBuf>,
        has_video: bool,
        grouping: Grouping,
    ) -> Result<()> {
        let alone = files.len() == 1 && !has_video;
        let (groups, failures): (Vec<FileGroup>, Vec<_>) = group(files, grouping.dash).into_iter().partition_result();
        self.failures.extend(failures);
        let (sequences, singles): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| group.files.len() > 1 || alone && group.files[0].0.is_some());
        let folder_name = if folder == root {
            root.canonicalize()?
                .file_name()
                .context("the folder has no name to give its video")?
                .to_string_lossy()
                .into_owned()
        } else {
            relative_name(root, folder)
        };
        let several = sequences.len() > 1;
        for FileGroup { label, files } in sequences {
            let name =
                if several && !label.is_empty() { format!("{folder_name}/{label}") } else { folder_name.clone() };
            let files = files.into_iter().filter_map(|(number, path)| Some((number?, path))).collect();
            self.videos.push((name, Source::Sequence(files, grouping.numbers)));
        }
        for (_, file) in singles.into_iter().flat_map(|group| group.files) {
            self.add_file(root, file);
        }
        Ok(())
    }
}
