//! Detects the trailer of times and attributes that librir, WEST's infrared library, appends to its videos.

use anyhow::Result;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The signature that ends the file, after the trailer's length.
const MARK: &[u8; 14] = b"H264ATTRIBUTES";

/// The error for a video that librir compressed, which ffmpeg would decode to wrong values.
pub const REFUSAL: &str = "it is an infrared film that librir compressed, with 16-bit values hidden in its colour planes, \
    and is no ordinary video: save it as PCR or 16-bit TIFF with librir";

/// The trailer's length, if the file has one.
pub fn trailer_bytes(file: &File) -> Result<Option<u64>> {
    let mut end = [0; size_of::<u64>() + MARK.len()];
    let Some(start) = file.metadata()?.len().checked_sub(end.len() as u64) else { return Ok(None) };
    file.read_exact_at(&mut end, start)?;
    Ok(end.split_first_chunk().filter(|(_, mark)| mark == MARK).map(|(length, _)| u64::from_le_bytes(*length)))
}
