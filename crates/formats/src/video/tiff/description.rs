//! The descriptions of a TIFF's first page. Micro-Manager writes the tag twice, and the `tiff` crate keeps only the last.

use anyhow::{Result, ensure};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// OME's has some hundred bytes for each frame.
pub const MAX_BYTES: u64 = 256 << 20;
const TAG: u64 = 270;
const BIG_TIFF: u64 = 43;
const MAX_ENTRIES: u64 = 4096;

/// The first of them, if there is one that is too long to stand in its entry.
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
    // The bytes of an offset, and of a directory's count of entries.
    let (word, count) = if number(2, 2)? == BIG_TIFF { (8, 8) } else { (4, 2) };
    let directory = number(word, word)?;
    for index in 0..number(directory, count)?.min(MAX_ENTRIES) {
        let entry = directory + count + index * (4 + 2 * word);
        let length = number(entry + 4, word)?;
        if number(entry, 2)? == TAG && length > word {
            ensure!(length <= MAX_BYTES, "its description states {length} bytes");
            let mut text = vec![0; length as usize];
            file.read_exact_at(&mut text, number(entry + 4 + word, word)?)?;
            return Ok(String::from_utf8_lossy(&text).trim_end_matches('\0').into());
        }
    }
    Ok(String::new())
}
