//! Reads Norpix StreamPix `.seq` videos: a header, then a block for each frame with its pixels and its time.

use super::packing::Packing;
use super::reader::{Frame, VideoReader, check_length};
use super::stamp::Stamp;
use super::ticks::always_increase;
use super::timing::{Clock, Rate};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::{Image, Shape};
use itertools::Itertools;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const MAGIC: u32 = 0xFEED;
// Offsets of little-endian numbers in the header.
const VERSION: usize = 28;
const WIDTH: usize = 548;
const HEIGHT: usize = 552;
const STORED_BITS: usize = 556;
const REAL_BITS: usize = 560;
const IMAGE_BYTES: usize = 564;
const FORMAT: usize = 568;
const FRAMES: usize = 572;
const BLOCK_BYTES: usize = 580;
const RATE: usize = 584;
const COMPRESSION: usize = 620;
/// From this version on, the header is longer and times have microseconds.
const MICROSECOND_VERSION: u32 = 5;
/// The size of the time stamp that follows each frame's pixels.
const STAMP_BYTES: usize = 8;

/// Opens a Norpix file. Times come from the frames' stamps, and there are none unless those increase.
pub fn open(path: &Path) -> Result<VideoReader> {
    let file = File::open(path)?;
    let mut header = [0; 1024];
    file.read_exact_at(&mut header, 0).context("it is shorter than the header of a Norpix film")?;
    let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| header[at + i]));
    ensure!(number(0) == MAGIC, "not a Norpix film. FLIR's .seq is another format: export that as 16-bit TIFF");
    let is_newer = number(VERSION) >= MICROSECOND_VERSION;
    let (packing, channels, bits) = match (number(FORMAT), number(STORED_BITS)) {
        _ if is_newer && number(COMPRESSION) != 0 => bail!("it is compressed: export it without compression"),
        (100 | 101, 8) => (Packing::Byte, 1, 8),
        (100 | 101, 16) => {
            (Packing::LittleEndian16, 1, if (9..16).contains(&number(REAL_BITS)) { number(REAL_BITS) } else { 16 })
        }
        (200, 24) => (Packing::Byte, 3, 8),
        (format, bits) => bail!("its image format, {format} with {bits} bits, is not supported: export it as TIFF"),
    };
    let shape = Shape::new(number(WIDTH), number(HEIGHT), channels, bits as u8)?;
    let block = u64::from(number(BLOCK_BYTES));
    ensure!(
        number(IMAGE_BYTES) as usize == shape.bytes() && block >= (shape.bytes() + STAMP_BYTES) as u64,
        "its header gives {} bytes in a block of {block} to each frame of {shape}",
        number(IMAGE_BYTES)
    );
    let start = move |frame: u64| if is_newer { 8192 } else { 1024 } + frame * block;
    let held = (file.metadata()?.len() + block).saturating_sub(start(0) + (shape.bytes() + STAMP_BYTES) as u64) / block;
    // A recording that broke off states no frames.
    let count = if number(FRAMES) == 0 { held } else { number(FRAMES).into() };
    check_length(count)?;
    ensure!(held >= count, "it is cut short: it has {held} of its {count} frames");

    let microseconds = |frame: u64| {
        let mut bytes = [0; STAMP_BYTES];
        file.read_exact_at(&mut bytes, start(frame) + shape.bytes() as u64)?;
        let [low, high, milli, micro] =
            [0, 2, 4, 6].map(|at| i64::from(u16::from_le_bytes([bytes[at], bytes[at + 1]])));
        anyhow::Ok((high << 16 | low) * 1_000_000 + milli * 1000 + if is_newer { micro } else { 0 })
    };
    let mut stamps: Vec<i64> = (0..count).map(microseconds).try_collect()?;
    // A recording that broke off may end in blocks that were never written.
    while number(FRAMES) == 0 && stamps.pop_if(|&mut stamp| stamp == 0).is_some() {}
    let count = stamps.len() as u64;
    let times = stamps.iter().map(|stamp| (stamp - stamps[0]) as f64 / 1e6).collect_vec();
    let rate = f64::from_le_bytes(std::array::from_fn(|i| header[RATE + i]));
    let mut notes = Vec::from_iter(
        (held > count)
            .then(|| format!("it has {count} frames, and the {} blocks after them are left out", held - count)),
    );
    // The header's rate is only one suggested for playback, so it is no stand-in for the stamps.
    let clock = match (always_increase(&times), is_newer) {
        (true, true) => Clock::Camera,
        (true, false) => Clock::Container,
        (false, _) => {
            notes
                .push(format!("its time stamps do not always increase, so it needs --fps. Its header suggests {rate}"));
            Clock::None
        }
    };
    let ticks = if clock == Clock::None { (0..count as i64).collect() } else { clock.ticks(&times) };
    let frames = (0..count as usize).map(move |frame| {
        let mut bytes = vec![0; shape.bytes()];
        file.read_exact_at(&mut bytes, start(frame as u64))?;
        let mut image = Image::new(shape, packing.unpack(&bytes))?;
        ensure!(
            u32::from(image.samples.iter().fold(0, |all, v| all | v)) >> bits == 0,
            "frame {frame} has values above the {bits} bits that the header states"
        );
        if channels == 3 {
            image.reverse_channels();
        }
        let stamp_s = (clock != Clock::None).then(|| times[frame]);
        Ok(Frame { image, stamp: Stamp { tick: ticks[frame], stamp_s, ..Stamp::default() } })
    });
    Ok(VideoReader::new(Rate::new(clock, None), notes, frames))
}
