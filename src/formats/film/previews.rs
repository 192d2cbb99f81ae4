//! Sets aside the copies that camera software saves beside a film, such as `1314.avi` beside `1314.cine`.

use super::Kind;
use crate::formats::extension;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// How much of what the camera recorded a file of this kind keeps.
fn fidelity(path: &Path) -> Option<u8> {
    Some(match Kind::of(path)? {
        Kind::PhotronHeader => return None,
        Kind::Cine | Kind::Norpix | Kind::Pcr | Kind::Photron => 3,
        Kind::Tiff | Kind::Video => 2,
        Kind::Still => u8::from(!matches!(extension(path).as_str(), "jpg" | "jpeg")),
    })
}

/// The files to read, and those that have a better one of the same name beside them.
pub fn split(files: Vec<PathBuf>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let best = files.iter().map(|file| (file.with_extension(""), fidelity(file))).into_grouping_map().max();
    files.into_iter().partition(|file| fidelity(file).is_none_or(|own| Some(own) == best[&file.with_extension("")]))
}
