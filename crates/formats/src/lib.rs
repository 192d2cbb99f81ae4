//! Reads and writes the files that other programs use: camera files, label images, tables of labels, and sheets.

pub mod circle_csv;
pub mod classes;
pub mod coco;
pub mod dates;
pub mod frame_list;
pub mod mask_png;
pub mod movie;
pub mod output;
pub mod overlay;
pub mod picture;
pub mod rle_csv;
pub mod sheet;
pub mod spreadsheet;
mod subprocess;
mod table;
pub mod tree;
pub mod video;

use std::path::Path;

/// A path's extension in lower case, or an empty string if it has none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Reads a text file in UTF-8, or in the UTF-16 that Windows programs write with a byte order mark.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!malformed, "it is not UTF-8 text: save it as UTF-8, which Excel calls CSV UTF-8");
    Ok(text.into())
}

/// Fails if `bytes` cannot be allocated. A decoder takes a header's size on trust, and would abort the process.
fn check_allocation(bytes: usize) -> anyhow::Result<()> {
    let has_room = std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    anyhow::ensure!(has_room, "its header states a frame of {} MiB, which does not fit in memory", bytes >> 20);
    Ok(())
}
