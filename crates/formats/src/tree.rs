//! Lists the files below a local folder, and names them relative to it.

use super::file_type::image_stem;
use anyhow::Result;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Every file below `root`, in natural order, but for hidden files and folders.
pub fn files(root: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    WalkDir::new(root)
        .follow_links(true)
        .sort_by(|a, b| natord::compare(&a.file_name().to_string_lossy(), &b.file_name().to_string_lossy()))
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()))
        .map(|entry| match entry {
            Ok(entry) => Ok(entry.into_path()),
            // An unreadable image is listed, and fails when it is read. Left out, it would make a sequence look shorter
            // than it is.
            Err(error) => match error.path() {
                Some(path) if error.depth() > 0 && image_stem(path).is_some() => Ok(path.into()),
                _ => Err(error.into()),
            },
        })
}

/// `path` relative to `root`, or all of `path` if it is not below `root`.
pub fn relative_name(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
}
