//! The files in a folder that an ingest does not read, and why.

use crate::file_type::FileType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The files that were found but not read, as paths or as the names shown to a user.
#[derive(Default, Serialize, Deserialize)]
pub struct SkippedFiles<File = PathBuf> {
    /// Files that are of no known video type.
    #[serde(rename = "skipped")]
    pub unsupported: Vec<File>,
    /// Lesser copies that camera software saves beside a video, such as `1314.avi` beside `1314.cine`.
    pub previews: Vec<File>,
}

impl<File> SkippedFiles<File> {
    /// The reason that a user is given for `unsupported`.
    pub const UNSUPPORTED_REASON: &str = "of no known film type";
    /// The reason that a user is given for `previews`.
    pub const PREVIEW_REASON: &str = "left out, since a file of the same name keeps more of the film";

    /// Converts each file, for example to its name in a bucket.
    pub fn map<Other>(&self, convert: impl Fn(&File) -> Other) -> SkippedFiles<Other> {
        SkippedFiles {
            unsupported: self.unsupported.iter().map(&convert).collect(),
            previews: self.previews.iter().map(&convert).collect(),
        }
    }
}

impl SkippedFiles {
    /// Records the files that are not to be read, and returns the others.
    pub(super) fn filter_readable(&mut self, files: Vec<PathBuf>) -> Vec<PathBuf> {
        let file_types =
            files.iter().filter_map(|file| Some((file.with_extension(""), FileType::of(file)?))).into_group_map();
        let mut readable = Vec::new();
        for file in files {
            let has_original =
                |own| file_types[&file.with_extension("")].iter().any(|&other| is_preview_of(own, other));
            match FileType::of(&file) {
                None => self.unsupported.push(file),
                Some(own) if has_original(own) => self.previews.push(file),
                Some(_) => readable.push(file),
            }
        }
        readable
    }
}

/// Whether a file of type `copy` is a lesser copy of its namesake of type `original`. Two images of one name are never
/// preview and original, since no file type says which is the frame.
fn is_preview_of(copy: FileType, original: FileType) -> bool {
    let is_raw = |kind| matches!(kind, FileType::Cine | FileType::Norpix | FileType::Pcr | FileType::Photron);
    match copy {
        FileType::Still => is_raw(original) || original == FileType::Container,
        FileType::Tiff | FileType::Container => is_raw(original),
        FileType::Npy => original != FileType::Npy,
        _ => false,
    }
}
