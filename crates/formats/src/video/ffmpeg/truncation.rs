//! Detects the truncated video files that ffmpeg decodes without an error.

use super::probe::Probe;
use anyhow::{Result, ensure};
use itertools::Itertools;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

const CUT_SHORT: &str = "it is cut short: it ends in the middle of a frame or a packet";

/// Fails if the container's own structure shows that the file is cut short.
pub fn check(path: &Path, probe: &Probe) -> Result<()> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    match probe.container.as_str() {
        "avi" => check_avi(probe)?,
        "yuv4mpegpipe" => ensure!(y4m_is_complete(file, size, probe.frames.len() as u64)?, CUT_SHORT),
        // The sizes of a packet: plain, with a time code, and with error correction.
        "mpegts" => ensure!([188, 192, 204].iter().any(|packet| size % packet == 0), CUT_SHORT),
        "mpeg" => ensure!(program_stream_is_complete(file, size)?, CUT_SHORT),
        "asf" => ensure!(asf_size(&file)?.is_none_or(|stated| stated <= size), CUT_SHORT),
        _ => {}
    }
    Ok(())
}

/// Compares an AVI's frames with its header. The header counts slots, of which a dropped frame leaves one empty.
fn check_avi(Probe { stream, frames, .. }: &Probe) -> Result<()> {
    let stated: i64 = stream.nb_frames.as_ref().and_then(|count| count.parse().ok()).unwrap_or(0);
    let stamps = frames.iter().filter_map(|frame| frame.best_effort_timestamp).collect_vec();
    let step = stamps.iter().tuple_windows().map(|(a, b)| b - a).max().unwrap_or(1).max(1);
    let reached = stamps.last().unwrap_or(&-1) + step * (1 + frames.len() - stamps.len()) as i64;
    // A writer that cannot go back to its header leaves a huge number there.
    ensure!(stated <= reached || stated >= 1 << 30, "it is cut short: it has {reached} of its {stated} frames");
    Ok(())
}

/// Whether a Y4M file ends with a complete frame. After one line of header, all frames take the same room.
fn y4m_is_complete(file: File, size: u64, frames: u64) -> Result<bool> {
    let header = BufReader::new(&file).skip_until(b'\n')? as u64;
    let mut last = [0; 5];
    file.read_exact_at(&mut last, size - (size - header) / frames).ok();
    Ok((size - header).is_multiple_of(frames) && &last == b"FRAME")
}

/// Whether an MPEG program stream ends with a complete packet, going by the length that each packet states.
fn program_stream_is_complete(file: File, size: u64) -> Result<bool> {
    let mut file = BufReader::new(file);
    let mut at = 0;
    while at < size {
        let mut head = Vec::new();
        file.seek(SeekFrom::Start(at))?;
        file.by_ref().take(14).read_to_end(&mut head)?;
        at += match head[..] {
            [0, 0, 1, 0xB9, ..] => 4,
            [0, 0, 1, 0xBA, version, ..] if version >> 4 == 2 => 12,
            [0, 0, 1, 0xBA, .., stuffing] => 14 + u64::from(stuffing & 7),
            [0, 0, 1, 0xBB..=0xFF, high, low, ..] => 6 + u64::from(u16::from_be_bytes([high, low])),
            // Some writers pad between packets, and then nothing more can be told.
            _ => return Ok(true),
        };
    }
    Ok(at == size)
}

/// The size that the File Properties Object of a WMV states, unless it was written as a broadcast.
fn asf_size(file: &File) -> Result<Option<u64>> {
    const GUID: [u8; 8] = [0xA1, 0xDC, 0xAB, 0x8C, 0x47, 0xA9, 0xCF, 0x11];
    const SIZE: usize = 40;
    const FLAGS: usize = 88;
    let mut header = Vec::new();
    file.take(1 << 16).read_to_end(&mut header)?;
    let object = header.windows(FLAGS + 1).find(|object| object.starts_with(&GUID));
    Ok(object
        .filter(|object| object[FLAGS] & 1 == 0)
        .and_then(|object| object[SIZE..].first_chunk())
        .map(|size| u64::from_le_bytes(*size)))
}
