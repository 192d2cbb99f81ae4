//! Sets aside the copies that camera software saves beside a film, such as `1314.avi` beside `1314.cine`.

use super::Kind;
use itertools::Itertools;
use std::path::PathBuf;

/// Among images, no kind says which is the frame and which a preview or a mask.
fn is_copy_of(copy: Kind, original: Kind) -> bool {
    let is_raw = |kind| matches!(kind, Kind::Cine | Kind::Norpix | Kind::Pcr | Kind::Photron);
    match copy {
        Kind::Still => is_raw(original) || original == Kind::Video,
        Kind::Tiff | Kind::Video => is_raw(original),
        _ => false,
    }
}

/// The files to read, and those that have a better one of the same name beside them.
pub fn split(files: Vec<PathBuf>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let kinds = files.iter().filter_map(|file| Some((file.with_extension(""), Kind::of(file)?))).into_group_map();
    files.into_iter().partition(|file| {
        Kind::of(file).is_none_or(|own| !kinds[&file.with_extension("")].iter().any(|&other| is_copy_of(own, other)))
    })
}
