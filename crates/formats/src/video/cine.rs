//! Reads the `.cine` videos of Phantom cameras. All numbers in the format are little-endian.

use super::packing::Packing;
use super::reader::{Frame, VideoReader, check_length};
use super::stamp::Stamp;
use super::ticks::always_increase;
use super::timing::{Clock, Rate};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::{Image, Shape};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Offsets of the fields we use, each from the start of its own structure.
pub(super) mod at {
    pub const HEADER_SIZE: usize = 44;
    pub const COMPRESSION: usize = 4;
    pub const VERSION: usize = 6;
    pub const FIRST_IMAGE: usize = 16;
    pub const IMAGE_COUNT: usize = 20;
    pub const BITMAP: usize = 24;
    pub const SETUP: usize = 28;
    pub const IMAGE_TABLE: usize = 32;
    pub const TRIGGER: usize = 36;

    pub const BITMAP_SIZE: usize = 40;
    pub const WIDTH: usize = 4;
    pub const HEIGHT: usize = 8;
    pub const BIT_COUNT: usize = 14;
    pub const PACKING: usize = 16;

    pub const SETUP_MARK: usize = 140;
    pub const SETUP_LENGTH: usize = 142;
    pub const FLIP_H: usize = 756;
    pub const FLIP_V: usize = 760;
    pub const FRAME_RATE: usize = 768;
    pub const SHUTTER_US: usize = 772;
    pub const COLOUR_FILTER: usize = 808;
    pub const ROTATE: usize = 884;
    pub const REAL_BPP: usize = 896;
    pub const SHUTTER_NS: usize = 1568;
    pub const DECIMATION: usize = 10388;
    pub const EXACT_RATE: usize = 10400;
}

/// The type of the tagged block that holds each frame's time.
pub(super) const TIME_BLOCK: u16 = 1002;
/// The type of the tagged block that holds each frame's exposure.
pub(super) const EXPOSURE_BLOCK: u16 = 1003;
/// Times and exposures count 2^-32 s.
pub(super) const TIME_UNITS_PER_SECOND: f64 = (1u64 << 32) as f64;
/// The two lowest bits of a time are flags.
const TIME_FLAGS: u64 = 3;
/// A trigger further than this from the first frame belongs to another recording.
const MAX_TRIGGER_DISTANCE_S: f64 = 86_400.0;

/// The bytes of one of the file's structures. A field that does not end within them reads as 0, since older files have
/// shorter structures.
struct Structure(Vec<u8>);

impl Structure {
    fn bytes<const N: usize>(&self, at: usize) -> [u8; N] {
        self.0.get(at..).and_then(|rest| rest.first_chunk().copied()).unwrap_or([0; N])
    }

    fn u16(&self, at: usize) -> u16 {
        u16::from_le_bytes(self.bytes(at))
    }

    fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.bytes(at))
    }

    fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.bytes(at))
    }
}

/// An open cine file, whose reads are checked against its size.
struct CineFile {
    file: File,
    size: u64,
}

impl CineFile {
    /// Reads `length` bytes, which `what` names in an error. The file's size is checked first, so that a lying header
    /// cannot ask for memory.
    fn read(&self, what: &str, offset: u64, length: usize) -> Result<Structure> {
        ensure!(
            offset.saturating_add(length as u64) <= self.size,
            "the file ends before {what}: it is cut short or damaged"
        );
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Structure(bytes))
    }

    /// The first `length` bytes of the tagged block of type `wanted`, if one lies between `offset` and `end`.
    fn tagged_block(&self, wanted: u16, length: usize, mut offset: u64, end: u64) -> Result<Option<Structure>> {
        while offset + 8 <= end {
            let head = self.read("its tagged blocks", offset, 8)?;
            let size = u64::from(head.u32(0));
            ensure!(
                size >= 8 && offset + size <= end,
                "the tagged block at byte {offset} has the impossible size {size}"
            );
            if head.u16(4) == wanted {
                ensure!(size - 8 >= length as u64, "block {wanted} is too short for the number of frames");
                return self.read("its tagged blocks", offset + 8, length).map(Some);
            }
            offset += size;
        }
        Ok(None)
    }
}

/// How each frame's pixels are stored, and the flips that make the frame upright.
struct FrameLayout {
    shape: Shape,
    packing: Packing,
    flip_h: bool,
    flip_v: bool,
}

impl FrameLayout {
    /// Takes the layout from the file's BITMAPINFOHEADER and SETUP structures.
    fn new(bitmap: &Structure, setup: &Structure) -> Result<Self> {
        let real_bits = setup.u32(at::REAL_BPP);
        let wide = if (9..=16).contains(&real_bits) { real_bits as u8 } else { 16 };
        let (packing, channels, bits) = match (bitmap.u32(at::PACKING), bitmap.u16(at::BIT_COUNT)) {
            (0, 8) => (Packing::Byte, 1, 8),
            (0, 24) => (Packing::Byte, 3, 8),
            (0, 16) => (Packing::LittleEndian16, 1, wide),
            (0, 48) => (Packing::LittleEndian16, 3, wide),
            (256, _) => (Packing::Packed10, 1, 12),
            (1024, _) => (Packing::Packed12, 1, 12),
            (packing, bits) => bail!("unknown pixel format: packing {packing} with {bits} bits"),
        };
        let bottom_up = bitmap.u32(at::PACKING) == 0;
        Ok(Self {
            shape: Shape::new(bitmap.u32(at::WIDTH), bitmap.u32(at::HEIGHT), channels, bits)?,
            packing,
            flip_h: setup.u32(at::FLIP_H) != 0,
            flip_v: bottom_up != (setup.u32(at::FLIP_V) != 0),
        })
    }

    /// Reads the frame whose annotation begins at `offset`.
    fn read(&self, reader: &CineFile, offset: u64) -> Result<Image> {
        let annotation = u64::from(reader.read("the frame", offset, 4)?.u32(0));
        ensure!(annotation >= 8, "its annotation has the impossible size {annotation}");
        let stated = reader.read("the end of the frame's annotation", offset + annotation - 4, 4)?.u32(0) as usize;
        let needed = self.packing.bytes(self.shape.samples());
        ensure!(stated == needed, "it has {stated} bytes, but a {} frame needs {needed}", self.shape);
        let bytes = reader.read("the end of the frame", offset + annotation, needed)?;
        let mut image = Image::new(self.shape, self.packing.unpack(&bytes.0))?;
        if self.shape.channels == 3 {
            image.reverse_channels();
        }
        if self.flip_v {
            image.flip_vertically();
        }
        if self.flip_h {
            image.flip_horizontally();
        }
        Ok(image)
    }
}

/// Opens a cine file. Times come from the camera's stamps if those increase, and otherwise from the header's rate.
pub(super) fn open(path: &Path) -> Result<VideoReader> {
    let file = File::open(path)?;
    let reader = CineFile { size: file.metadata()?.len(), file };
    let header = reader.read("the end of its header", 0, at::HEADER_SIZE)?;
    ensure!(&header.bytes(0) == b"CI", "not a cine file: it does not begin with \"CI\"");
    ensure!(header.u16(at::VERSION) == 1, "cine version {} is not supported", header.u16(at::VERSION));
    ensure!(header.u16(at::COMPRESSION) != 1, "JPEG-compressed cine is not supported: save it as Cine Raw");

    let setup_at = u64::from(header.u32(at::SETUP));
    let opening = reader.read("its camera settings", setup_at, at::SETUP_LENGTH + 2)?;
    ensure!(&opening.bytes(at::SETUP_MARK) == b"ST", "its camera settings are damaged");
    let setup = reader.read("its camera settings", setup_at, opening.u16(at::SETUP_LENGTH).into())?;
    let bitmap = reader.read("its bitmap header", header.u32(at::BITMAP).into(), at::BITMAP_SIZE)?;
    let layout = FrameLayout::new(&bitmap, &setup)?;

    let count = header.u32(at::IMAGE_COUNT) as usize;
    check_length(count as u64)?;
    let table_at = u64::from(header.u32(at::IMAGE_TABLE));
    let table = reader.read("the end of its frame table", table_at, 8 * count)?;
    if let Some(last) = count.checked_sub(1) {
        // A file that is cut short is refused before any of it is stored.
        layout.read(&reader, table.u64(8 * last)).with_context(|| format!("frame {last}"))?;
    }
    let tagged_block =
        |kind, bytes_each| reader.tagged_block(kind, bytes_each * count, setup_at + setup.0.len() as u64, table_at);
    let times = tagged_block(TIME_BLOCK, 8)?;
    let exposures = tagged_block(EXPOSURE_BLOCK, 4)?;

    let mut notes = notes(&setup, layout.shape);
    let mut times = times.map(|times| seconds_from_trigger(&times, header.u64(at::TRIGGER), &mut notes));
    if times.take_if(|times| !always_increase(times)).is_some() {
        notes.push("its time stamps do not increase, so times come from the rate in its header".into());
    }
    let stated_fps = stated_fps(&setup);
    let clock = match (&times, stated_fps) {
        (Some(_), _) => Clock::Camera,
        (None, Some(_)) => Clock::Header,
        (None, None) => Clock::None,
    };
    let shutter =
        positive(f64::from(setup.u32(at::SHUTTER_NS)) / 1e9).or(positive(f64::from(setup.u32(at::SHUTTER_US)) / 1e6));
    let first_number = i64::from(i32::from_le_bytes(header.bytes(at::FIRST_IMAGE)));
    let ticks = times.as_ref().map(|times| clock.ticks(times));
    let frames = (0..count).map(move |i| {
        let image = layout.read(&reader, table.u64(8 * i)).with_context(|| format!("frame {i}"))?;
        let stamp = Stamp {
            tick: ticks.as_ref().map_or(i as i64, |ticks| ticks[i]),
            camera_frame: Some(first_number + i as i64),
            // A frame's number over the rate is not its time from the trigger in every file.
            stamp_s: times.as_ref().map(|times| times[i]).or(stated_fps.map(|fps| i as f64 / fps)),
            exposure_s: exposures.as_ref().map(|block| f64::from(block.u32(4 * i)) / TIME_UNITS_PER_SECOND).or(shutter),
            source_file: None,
        };
        Ok(Frame { image, stamp })
    });
    Ok(VideoReader::new(Rate::new(clock, stated_fps), notes, frames))
}

/// `value`, if it is finite and above 0.
fn positive(value: f64) -> Option<f64> {
    (value > 0.0 && value.is_finite()).then_some(value)
}

/// The rate of the saved frames. A video saved with decimation still states the recording's rate.
fn stated_fps(setup: &Structure) -> Option<f64> {
    let exact = positive(f64::from_le_bytes(setup.bytes(at::EXACT_RATE)));
    let decimation = positive(f32::from_le_bytes(setup.bytes(at::DECIMATION)).into());
    Some(exact.or(positive(setup.u32(at::FRAME_RATE).into()))? / decimation.unwrap_or(1.0))
}

/// Each frame's time in seconds from the trigger. The stamps are subtracted as integers, since a double cannot hold
/// epoch seconds to better than 0.24 µs.
fn seconds_from_trigger(times: &Structure, trigger: u64, notes: &mut Vec<String>) -> Vec<f64> {
    let between = |from: u64, to: u64| {
        (i128::from(to & !TIME_FLAGS) - i128::from(from & !TIME_FLAGS)) as f64 / TIME_UNITS_PER_SECOND
    };
    let mut zero = trigger;
    if between(trigger, times.u64(0)).abs() > MAX_TRIGGER_DISTANCE_S {
        notes.push("its trigger is more than a day from its frames, so times count from the first frame".into());
        zero = times.u64(0);
    }
    (0..times.0.len()).step_by(8).map(|at| between(zero, times.u64(at))).collect()
}

/// Notes for the user on the camera's settings that are not applied to the pixels.
fn notes(setup: &Structure, shape: Shape) -> Vec<String> {
    let mut notes = Vec::new();
    let rotation = i32::from_le_bytes(setup.bytes(at::ROTATE));
    if rotation != 0 {
        notes.push(format!("its viewer rotation of {rotation} degrees is not applied: directions are the sensor's"));
    }
    if setup.u32(at::COLOUR_FILTER) != 0 && shape.channels == 1 {
        notes.push("it is from a colour sensor, and is stored as the raw mosaic".into());
    }
    notes
}
