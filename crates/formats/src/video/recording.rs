//! Finds the recordings that a camera has split over several stacks, by the files' names alone.

use crate::file_type::may_be_stack;
use crate::files::extension;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// The files of one recording.
#[derive(Debug, Clone)]
pub struct Recording {
    /// The files' path without their number and extension.
    pub base: PathBuf,
    /// Each file with its number, in order. The first may have none in its name, and then has 0.
    pub parts: Vec<(u64, PathBuf)>,
}

/// A stack's path without its number and extension, and that number. Unless `any_number` counts, it must be one that
/// only a continuation has: Camware's `@0001`, or Micro-Manager's `_1`.
fn base_and_number(path: &Path, any_number: bool) -> (PathBuf, u64) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let (stem, ome) = stem.strip_suffix(".ome").map_or((&*stem, ""), |stem| (stem, ".ome"));
    let (text, digits) = stem.split_at(stem.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let base = match text.strip_suffix('@') {
        Some(base) if digits.len() == 4 => Some(base),
        _ if stem.contains("_MMStack") => text.strip_suffix('_').filter(|_| !digits.starts_with('0')),
        _ => any_number.then(|| text.strip_suffix("_X").unwrap_or(text).trim_end_matches(['_', '-', '.', ' '])),
    };
    let (base, number) = base.zip(digits.parse().ok()).unwrap_or((stem, 0));
    (path.with_file_name(format!("{base}{ome}")), number)
}

/// Takes the files of split recordings out of `files`. With `any_number`, all stacks of a folder whose names differ
/// only in a last number are one.
pub fn take_recordings(files: &mut Vec<PathBuf>, any_number: bool) -> Vec<Recording> {
    let keyed = files.iter().filter(|file| may_be_stack(file)).map(|file| {
        let (base, number) = base_and_number(file, any_number);
        ((base, extension(file)), (number, file.clone()))
    });
    let recording = |((base, _), parts): ((PathBuf, String), Vec<_>)| Recording { base, parts: sorted(parts) };
    let is_split = |own: &Recording| own.parts.len() > 1 && (any_number || own.parts[0].0 == 0);
    let recordings = sorted(keyed.into_group_map().into_iter().collect()).into_iter().map(recording).filter(is_split);
    let recordings = recordings.collect_vec();
    let taken = recordings.iter().flat_map(|own| &own.parts).map(|part| &part.1).counts();
    files.retain(|file| !taken.contains_key(file));
    recordings
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Whether the names say that two files are parts of one recording, whatever a user states.
pub(super) fn are_parts(a: &Path, b: &Path) -> bool {
    base_and_number(a, false).0 == base_and_number(b, false).0 && extension(a) == extension(b)
}

impl Recording {
    pub fn files(&self) -> Vec<PathBuf> {
        self.parts.iter().map(|(_, path)| path.clone()).collect()
    }

    /// The first two files that do not follow each other. Andor's second file has the number 2.
    pub(super) fn gap(&self) -> Option<[&Path; 2]> {
        let follows = |a: u64, (b, path): &(u64, PathBuf)| {
            *b == a + 1
                || (a, *b) == (0, 2) && path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"_X2"))
        };
        self.parts.iter().tuple_windows().find(|(a, b)| !follows(a.0, b)).map(|(a, b)| [&*a.1, &*b.1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bases(names: &[&str], any_number: bool) -> Vec<(String, usize)> {
        let recordings = take_recordings(&mut names.iter().map(PathBuf::from).collect(), any_number);
        recordings.iter().map(|own| (own.base.display().to_string(), own.parts.len())).collect()
    }

    #[test]
    fn only_a_makers_numbers_join_files_unless_the_user_says_so() {
        let names = ["a.tif", "a@0001.tif", "b_1.tif", "b_2.tif", "c.tif", "c_X2.tif", "d@0001.tif", "d@0002.tif"];
        assert_eq!(bases(&names, false), [("a".into(), 2)]);
        assert_eq!(bases(&names, true), ["a", "b", "c", "d"].map(|base| (base.into(), 2)));
        let positions = ["r_MMStack_Pos0.ome.tif", "r_MMStack_Pos0_1.ome.tif", "r_MMStack_Pos1.ome.tif"];
        assert_eq!(bases(&positions, true), [("r_MMStack_Pos0.ome".into(), 2)]);
    }
}
