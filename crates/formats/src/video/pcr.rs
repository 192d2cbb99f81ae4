//! Reads and writes PCR, the raw infrared videos of the WEST tokamak: a header of 32-bit numbers, then frames of 16-bit
//! counts.
//!
//! Newer files have a time in each frame's last 8 bytes, and no flag says so or gives the unit.

use super::librir;
use super::packing::Packing;
use super::reader::{Frame, VideoReader, check_length};
use super::stamp::Stamp;
use super::ticks::always_increase;
use super::timing::{Clock, Rate};
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape};
use itertools::Itertools;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER_BYTES: usize = 1024;
// Positions among the header's numbers.
const FRAMES: usize = 1;
const WIDTH: usize = 2;
const HEIGHT: usize = 3;
const BITS: usize = 5;
const RATE: usize = 7;
const FRAME_BYTES: usize = 9;

/// The size of the time stamp that may end each frame.
const STAMP_BYTES: usize = size_of::<i64>();
/// A frame has fewer bytes than this after its pixels.
const MAX_PADDING: usize = 2000;
/// The frame sizes that include rows of camera data: the width, the stored height, and the height of the picture above
/// those rows.
const SIZES_WITH_DATA_ROWS: [(u32, u32, u32); 4] = [(640, 515, 512), (320, 242, 240), (320, 243, 240), (320, 259, 256)];
/// WEST's clock starts this long before the plasma, and its cameras start in the last 4 seconds of that.
const IGNITION_S: f64 = 32.0;
/// The longest plausible step between two stamps: a minute, in nanoseconds.
const MAX_STEP: i64 = 60_000_000_000;
const DAY_S: f64 = 86_400.0;

/// Opens a PCR file. Times come from the frames' stamps if those exist and increase, and otherwise from the header's
/// rate.
pub fn open(path: &Path) -> Result<VideoReader> {
    let file = File::open(path)?;
    let mut header = [0; HEADER_BYTES];
    file.read_exact_at(&mut header, 0).context("it is shorter than the header of a PCR film")?;
    let number = |i: usize| u32::from_le_bytes(header.as_chunks().0[i]);
    ensure!(number(BITS) == 16, "its header states {} bits a pixel, and only 16-bit PCR is supported", number(BITS));
    let stored = Shape::new(number(WIDTH), number(HEIGHT), 1, 16)?;
    let frame_bytes = number(FRAME_BYTES) as usize;
    ensure!(
        (stored.bytes().max(STAMP_BYTES)..stored.bytes() + MAX_PADDING).contains(&frame_bytes),
        "its header gives {frame_bytes} bytes to each frame of {stored}"
    );
    let body =
        (file.metadata()?.len() - HEADER_BYTES as u64).saturating_sub(librir::trailer_bytes(&file)?.unwrap_or(0));
    let count = body / frame_bytes as u64;
    check_length(count)?;
    ensure!(body % frame_bytes as u64 == 0, "it is cut short: it ends in the middle of frame {count}");
    ensure!(count >= number(FRAMES).max(1).into(), "it is cut short: it has {count} of its {} frames", number(FRAMES));

    let start = move |frame: u64| HEADER_BYTES as u64 + frame * frame_bytes as u64;
    let mut notes = Vec::new();
    let ending = |frame: u64| {
        let mut bytes = [0; STAMP_BYTES];
        file.read_exact_at(&mut bytes, start(frame + 1) - STAMP_BYTES as u64).map(|()| i64::from_le_bytes(bytes))
    };
    let stated_fps = Some(f64::from(number(RATE) as i32)).filter(|&rate| rate > 0.0);
    let endings: Vec<i64> = (0..count).map(ending).try_collect()?;
    let stamps = stamps_in_seconds(&endings, stated_fps);
    let cropped = SIZES_WITH_DATA_ROWS.iter().find(|size| (size.0, size.1) == (stored.width, stored.height));
    let shape = Shape { height: cropped.map_or(stored.height, |size| size.2), ..stored };
    if shape != stored {
        notes.push(format!("the last {} rows hold camera data, and are left out", stored.height - shape.height));
    }
    let covered =
        if stamps.is_some() { (shape.bytes() + STAMP_BYTES).saturating_sub(frame_bytes).div_ceil(2) } else { 0 };
    if covered > 0 {
        notes.push(format!("each frame's last {covered} pixels hold its time, and get the values of the row above"));
    }
    if stamps.as_deref().is_some_and(|times| !always_increase(times)) {
        notes.push("its time stamps do not always increase, so the header's rate is used".into());
    }
    let (clock, times) = match (stamps.filter(|times| always_increase(times)), stated_fps) {
        (Some(times), _) => (Clock::Camera, times),
        (None, Some(fps)) => (Clock::Header, (0..count).map(|frame| frame as f64 / fps).collect()),
        (None, None) => (Clock::None, vec![]),
    };
    let ticks = if clock == Clock::Camera { clock.ticks(&times) } else { (0..count as i64).collect() };
    let frames = (0..count as usize).map(move |frame| {
        let mut bytes = vec![0; shape.bytes()];
        file.read_exact_at(&mut bytes, start(frame as u64))?;
        let mut samples = Packing::LittleEndian16.unpack(&bytes);
        for at in samples.len() - covered..samples.len() {
            samples[at] = samples[at.saturating_sub(shape.width as usize)];
        }
        let stamp = Stamp { tick: ticks[frame], stamp_s: times.get(frame).copied(), ..Stamp::default() };
        Ok(Frame { image: Image::new(shape, samples)?, stamp })
    });
    Ok(VideoReader::new(Rate::new(clock, stated_fps), notes, frames))
}

/// Converts each frame's last 8 bytes to seconds, or returns `None` if they are pixels and not stamps. Four pixels,
/// read as one number, rise and fall in huge steps.
fn stamps_in_seconds(endings: &[i64], stated_fps: Option<f64>) -> Option<Vec<f64>> {
    let steps = endings.iter().tuple_windows().map(|(a, b)| b.saturating_sub(*a));
    let small = steps.filter(|step| (0..MAX_STEP).contains(step)).collect_vec();
    let count = endings.len() - 1;
    let mean_step = Some(small.iter().map(|&step| step as f64).sum::<f64>() / small.len() as f64)
        .filter(|&mean_step| mean_step > 0.0)?;
    let misfit = |unit: f64| stated_fps.map(|fps| (mean_step * unit * fps).ln().abs());
    let stated = [1e-3, 1e-6, 1e-9].into_iter().find(|&unit| misfit(unit).is_some_and(|misfit| misfit < 3.0));
    let unit = stated.unwrap_or(if mean_step < 1e4 { 1e-3 } else { 1e-9 });
    // One or two steps could be small by chance, so those must be the header's.
    if 5 * small.len() < 4 * count || (count < 3 && misfit(unit).is_none_or(|misfit| misfit > 0.1)) {
        return None;
    }
    let first = endings[0] as f64 * unit;
    let origin = match first {
        28.0..IGNITION_S => first - IGNITION_S,
        _ if unit == 1e-9 && first.abs() < DAY_S => first,
        _ => 0.0,
    };
    Some(endings.iter().map(|ending| origin + ending.saturating_sub(endings[0]) as f64 * unit).collect())
}

/// Writes the header of a video whose frames each have their time after their pixels.
pub fn write_header(out: &mut impl Write, shape: Shape, frames: u32, fps: f64) -> Result<()> {
    let mut numbers = [0; HEADER_BYTES / 4];
    numbers[FRAMES] = frames;
    numbers[WIDTH] = shape.width;
    numbers[HEIGHT] = shape.height;
    numbers[BITS] = 16;
    numbers[RATE] = fps.round() as u32;
    numbers[FRAME_BYTES] = (shape.bytes() + STAMP_BYTES) as u32;
    Ok(out.write_all(numbers.map(u32::to_le_bytes).as_flattened())?)
}

/// Appends a frame's pixels, and then its time in nanoseconds.
pub fn write_frame(out: &mut impl Write, image: &Image, seconds: f64) -> Result<()> {
    let stamp = ((seconds * 1e9).round() as i64).to_le_bytes();
    Ok(out.write_all(&image.samples.iter().flat_map(|count| count.to_le_bytes()).chain(stamp).collect_vec())?)
}
