//! Writes a simulated grey video of 9 to 16 bits as a `.cine` with time stamps, as a Phantom camera would.

use super::cine::{EXPOSURE_BLOCK, TIME_BLOCK, TIME_UNITS_PER_SECOND, at};
use anyhow::{Context, Result};
use framelake_analysis::image::{Image, Shape};
use std::io::Write;

/// The length of the SETUP structure, which holds the camera's settings.
const SETUP_SIZE: usize = 10412;
/// The trigger's time. A fixed one makes the file depend on its frames alone.
const TRIGGER: u64 = 1_700_000_000 << 32;

/// Writes all that precedes the frames. The first frame is taken at the trigger.
pub fn write_header(out: &mut impl Write, shape: Shape, frames: u32, fps: f64, exposure_s: f64) -> Result<()> {
    let bitmap = at::HEADER_SIZE;
    let setup = at::HEADER_SIZE + at::BITMAP_SIZE;
    let table = setup + SETUP_SIZE + 16 + 12 * frames as usize;
    let table_at = u32::try_from(table).context("too many frames for a cine file")?;
    let mut head = vec![0; setup + SETUP_SIZE];
    let mut put = |at: usize, bytes: &[u8]| head[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, b"CI");
    put(setup + at::SETUP_MARK, b"ST");
    put(at::TRIGGER, &TRIGGER.to_le_bytes());
    put(setup + at::DECIMATION, &1f32.to_le_bytes());
    put(setup + at::EXACT_RATE, &fps.to_le_bytes());
    // The bare offsets are those of each structure's own size, the recorded count, the number of bit planes and the
    // bytes of a frame.
    for (at, value) in [
        (2, at::HEADER_SIZE),
        (at::VERSION, 1),
        (bitmap + 12, 1),
        (bitmap + at::BIT_COUNT, 16),
        (setup + at::SETUP_LENGTH, SETUP_SIZE),
    ] {
        put(at, &(value as u16).to_le_bytes());
    }
    for (at, value) in [
        (12, frames),
        (at::IMAGE_COUNT, frames),
        (at::BITMAP, bitmap as u32),
        (at::SETUP, setup as u32),
        (at::IMAGE_TABLE, table_at),
        (bitmap, at::BITMAP_SIZE as u32),
        (bitmap + at::WIDTH, shape.width),
        (bitmap + at::HEIGHT, shape.height),
        (bitmap + 20, shape.bytes() as u32),
        (setup + at::FRAME_RATE, fps.round() as u32),
        (setup + at::REAL_BPP, shape.bit_depth.into()),
        (setup + at::SHUTTER_NS, (exposure_s * 1e9).round() as u32),
    ] {
        put(at, &value.to_le_bytes());
    }

    let time_units = |seconds: f64| (seconds * TIME_UNITS_PER_SECOND).round() as u64;
    head.extend([8 + 8 * frames, TIME_BLOCK.into()].map(u32::to_le_bytes).concat());
    head.extend((0..frames).flat_map(|i| ((TRIGGER + time_units(f64::from(i) / fps)) & !3).to_le_bytes()));
    head.extend([8 + 4 * frames, EXPOSURE_BLOCK.into()].map(u32::to_le_bytes).concat());
    head.extend((0..frames).flat_map(|_| (time_units(exposure_s) as u32).to_le_bytes()));
    let first = (table + 8 * frames as usize) as u64;
    head.extend((0..u64::from(frames)).flat_map(|i| (first + i * (8 + shape.bytes() as u64)).to_le_bytes()));
    Ok(out.write_all(&head)?)
}

/// Appends one frame: a minimal annotation, then the rows from the bottom up.
pub fn write_frame(out: &mut impl Write, mut image: Image) -> Result<()> {
    image.flip_vertically();
    out.write_all(&[8, image.shape.bytes() as u32].map(u32::to_le_bytes).concat())?;
    Ok(out.write_all(&image.samples.iter().flat_map(|v| v.to_le_bytes()).collect::<Vec<u8>>())?)
}
