//! Groups files into likely videos by their names alone, for when opening them is costly, as in a bucket.

use super::numbering::group;
use super::photron;
use super::recording::{Recording, are_parts, take_recordings};
use super::search::Grouping;
use super::skipped::SkippedFiles;
use crate::file_type::FileType;
use anyhow::Result;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The files that probably make up one video.
pub struct Candidate {
    /// The files with frames, as `Source::files` would give them if the guess is right. The list is empty for a header
    /// whose frames are missing.
    pub files: Vec<PathBuf>,
    /// The Photron headers that the video needs as well.
    pub headers: Vec<PathBuf>,
    /// The folder of a candidate made of images, whose video's name depends on the other images there.
    pub folder: Option<PathBuf>,
}

/// The likely videos among some files, and the files that are not to be read.
pub struct Candidates {
    pub videos: Vec<Candidate>,
    pub skipped: SkippedFiles,
}

/// Groups `files` into likely videos, without opening any.
pub fn candidates(files: Vec<PathBuf>, grouping: Grouping) -> Candidates {
    let mut skipped = SkippedFiles::default();
    let files = skipped.filter_readable(files);
    let (headers, mut files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| FileType::of(file) == Some(FileType::PhotronHeader));
    let whole = |own: &Recording| Candidate { files: own.files(), headers: vec![], folder: None };
    let mut candidates = take_recordings(&mut files, grouping.parts).iter().map(whole).collect_vec();
    let mut images = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for file in files {
        match FileType::of(&file) {
            Some(FileType::Still | FileType::Tiff | FileType::Npy) if !grouping.stills => {
                images.entry(folder_of(&file)).or_default().push(file)
            }
            _ => candidates.push(Candidate { files: vec![file], headers: vec![], folder: None }),
        }
    }
    for (folder, files) in &images {
        let candidate = |files| Candidate { files, headers: vec![], folder: Some(folder.clone()) };
        match group(files.clone(), grouping.dash).into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(groups) => candidates.extend(
                groups.into_iter().map(|group| candidate(group.files.into_iter().map(|file| file.1).collect())),
            ),
            // Images with no certain order stay together, so that the search reports the error once they are fetched.
            Err(_) => candidates.push(candidate(files.clone())),
        }
    }

    let by_stem = headers.into_iter().into_group_map_by(|header| header.with_extension(""));
    let mut unclaimed: BTreeSet<&PathBuf> = by_stem.keys().collect();
    for candidate in &mut candidates {
        let stems = candidate.files.iter().flat_map(|file| photron::header_stems(file)).unique();
        for (stem, headers) in stems.filter_map(|stem| by_stem.get_key_value(&stem)) {
            candidate.headers.extend(headers.iter().cloned());
            unclaimed.remove(stem);
        }
    }
    let lone = unclaimed.into_iter().filter(|stem| !images.contains_key(&folder_of(stem)));
    candidates.extend(lone.map(|stem| Candidate { files: vec![], headers: by_stem[stem].clone(), folder: None }));
    Candidates { videos: candidates, skipped }
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().map(Path::to_owned).unwrap_or_default()
}

/// A test for the files that belong to the video at `path`: the file itself, its other parts, and its Photron header or frames. Returns
/// `None` if `path` is of no known type.
pub fn parts_of(path: &Path) -> Option<impl Fn(&Path) -> bool> {
    let is_photron = |path: &Path| matches!(FileType::of(path), Some(FileType::Photron | FileType::PhotronHeader));
    let is_part = move |other: &Path| {
        let is_its_header = FileType::of(other) == Some(FileType::PhotronHeader)
            && photron::header_stems(path).contains(&other.with_extension(""));
        other == path
            || are_parts(path, other)
            || is_its_header
            || is_photron(path) && is_photron(other) && other.with_extension("") == path.with_extension("")
    };
    FileType::of(path).map(|_| is_part)
}
