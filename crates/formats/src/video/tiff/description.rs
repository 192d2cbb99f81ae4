//! Reads the first ImageDescription tag of a TIFF's first page. Micro-Manager writes the tag twice, and the `tiff`
//! crate keeps only the last.

use anyhow::{Result, ensure};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The longest description that is read. OME's XML has some hundred bytes for each frame.
pub const MAX_BYTES: u64 = 256 << 20;
const IMAGE_DESCRIPTION_TAG: u64 = 270;
/// The version number in the header of a BigTIFF, whose offsets have 8 bytes.
const BIG_TIFF: u64 = 43;
/// The most entries of the directory that are searched.
const MAX_ENTRIES: u64 = 4096;

/// The first description that is too long to stand inline in its directory entry, or an empty string.
pub fn first(file: &File) -> Result<String> {
    let mut order = [0; 2];
    file.read_exact_at(&mut order, 0)?;
    let number = |at: u64, bytes: u64| {
        let mut digits = vec![0; bytes as usize];
        file.read_exact_at(&mut digits, at)?;
        if &order == b"II" {
            digits.reverse();
        }
        anyhow::Ok(digits.into_iter().fold(0, |number, digit| number << 8 | u64::from(digit)))
    };
    // `word` is the size in bytes of an offset, and `count` that of a directory's count of entries.
    let (word, count) = if number(2, 2)? == BIG_TIFF { (8, 8) } else { (4, 2) };
    let directory = number(word, word)?;
    for index in 0..number(directory, count)?.min(MAX_ENTRIES) {
        let entry = directory + count + index * (4 + 2 * word);
        let length = number(entry + 4, word)?;
        if number(entry, 2)? == IMAGE_DESCRIPTION_TAG && length > word {
            ensure!(length <= MAX_BYTES, "its description states {length} bytes");
            let mut text = vec![0; length as usize];
            file.read_exact_at(&mut text, number(entry + 4 + word, word)?)?;
            return Ok(String::from_utf8_lossy(&text).trim_end_matches('\0').into());
        }
    }
    Ok(String::new())
}
