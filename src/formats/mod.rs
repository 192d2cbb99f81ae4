//! Files that other programs read and write: films, label images, tables of labels, and sheets.

pub mod circle_csv;
pub mod classes;
pub mod coco;
pub mod film;
pub mod frame_list;
mod headed;
pub mod movie;
pub mod overlay;
pub mod picture;
pub mod rle_csv;
pub mod sheet;
pub mod spreadsheet;
pub mod tree;

use std::path::Path;

/// The extension in lower case, or nothing.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
