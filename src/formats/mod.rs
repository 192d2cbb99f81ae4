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

/// A decoder takes a header's size on trust, and would abort the process if it could not get that much memory.
fn check_room(bytes: usize) -> anyhow::Result<()> {
    let has_room = std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    anyhow::ensure!(has_room, "its header states a frame of {} MiB, which does not fit in memory", bytes >> 20);
    Ok(())
}
