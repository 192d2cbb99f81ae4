//! Groups files into likely films by their names alone, for when opening them is dear.

use super::numbering::group;
use super::{Grouping, Kind, SkippedFiles, photron};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct Candidate {
    /// As `Source::files` would give them, if the guess is right. None for a header whose frames are missing.
    pub files: Vec<PathBuf>,
    /// The other files that it needs.
    pub headers: Vec<PathBuf>,
    /// Set for images, whose video's name depends on the other images in this folder.
    pub folder: Option<PathBuf>,
}

pub struct Candidates {
    pub videos: Vec<Candidate>,
    pub skipped: SkippedFiles,
}

pub fn candidates(files: Vec<PathBuf>, grouping: Grouping) -> Candidates {
    let mut skipped = SkippedFiles::default();
    let files = skipped.sift(files);
    let (headers, files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| Kind::of(file) == Some(Kind::PhotronHeader));
    let mut candidates = Vec::new();
    let mut images = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for file in files {
        match Kind::of(&file) {
            Some(Kind::Still | Kind::Tiff) if !grouping.stills => {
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
            // Looking at them will tell what is wrong.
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
