//! Groups files into likely films by their names alone, for when opening them is dear.

use super::Kind;
use super::numbering::group;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Guess {
    /// As `Source::files` would give them, if the guess is right. None for a header whose frames are missing.
    pub files: Vec<PathBuf>,
    /// The other files that it needs.
    pub headers: Vec<PathBuf>,
    /// Set for images, whose video's name depends on the other images in this folder.
    pub folder: Option<PathBuf>,
}

pub struct Guesses {
    pub films: Vec<Guess>,
    /// Files that are no kind of film.
    pub skipped: Vec<PathBuf>,
    /// Those that are lesser copies of a film beside them.
    pub previews: Vec<PathBuf>,
}

/// The Photron headers that seem to describe an export are left out.
pub fn guess(files: Vec<PathBuf>, stills: bool) -> Guesses {
    let ((files, previews), mut skipped) = (super::previews::split(files), Vec::new());
    let (headers, files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| Kind::of(file) == Some(Kind::PhotronHeader));
    let mut headers = headers.into_iter().into_group_map_by(|header| header.with_extension(""));
    let (mut guesses, mut images) = (Vec::new(), BTreeMap::<PathBuf, Vec<PathBuf>>::new());
    for file in files {
        match Kind::of(&file) {
            None => skipped.push(file),
            Some(Kind::Still | Kind::Tiff) if !stills => {
                images.entry(file.parent().map(Path::to_owned).unwrap_or_default()).or_default().push(file);
            }
            Some(kind) => {
                let headers = headers.remove(&file.with_extension("")).filter(|_| kind == Kind::Photron);
                guesses.push(Guess { files: vec![file], headers: headers.unwrap_or_default(), folder: None });
            }
        }
    }
    let lone =
        headers.into_values().filter(|headers| headers[0].parent().is_none_or(|folder| !images.contains_key(folder)));
    guesses.extend(lone.sorted().map(|headers| Guess { files: vec![], headers, folder: None }));
    for (folder, files) in images {
        let guess = |files| Guess { files, headers: vec![], folder: Some(folder.clone()) };
        match group(files.clone()).into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(groups) => guesses
                .extend(groups.into_iter().map(|group| guess(group.files.into_iter().map(|file| file.1).collect()))),
            // Looking at them will tell what is wrong.
            Err(_) => guesses.push(guess(files)),
        }
    }
    Guesses { films: guesses, skipped, previews }
}
