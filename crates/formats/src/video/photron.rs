//! Reads Photron videos: bare frames in a `.mraw`, described by a `.cihx` (XML) or `.cih` (text) header beside it.

use super::packing::Packing;
use super::reader::{Frame, VideoReader, check_length};
use super::stamp::Stamp;
use super::timing::{Clock, Rate};
use crate::file_type::image_stem;
use crate::files::extension;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::{Image, Shape};
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Each field's key in a `.cih`, and its path in a `.cihx`.
const FIELDS: [(&str, &str); 12] = [
    ("Image Width", "imageDataInfo/resolution/width"),
    ("Image Height", "imageDataInfo/resolution/height"),
    ("Color Type", "imageDataInfo/colorInfo/type"),
    ("Color Bit", "imageDataInfo/colorInfo/bit"),
    ("EffectiveBit Depth", "imageDataInfo/effectiveBit/depth"),
    ("EffectiveBit Side", "imageDataInfo/effectiveBit/side"),
    ("File Format", "imageFileInfo/fileFormat"),
    ("Total Frame", "frameInfo/totalFrame"),
    ("Start Frame", "frameInfo/startFrame"),
    ("Save Step", "frameInfo/skipFrame"),
    ("Record Rate(fps)", "recordInfo/recordRate"),
    ("Shutter Speed(s)", "recordInfo/shutterSpeed"),
];

/// Photron's viewer numbers exported images with this many digits.
const EXPORT_DIGITS: usize = 6;

/// The values of a header's [`FIELDS`], by their `.cih` keys.
struct Header(HashMap<&'static str, String>);

impl Header {
    fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let text = String::from_utf8_lossy(&bytes);
        if extension(path) == "cih" {
            let lines: HashMap<&str, &str> = text
                .lines()
                .filter_map(|line| line.split_once(':'))
                .map(|(key, value)| (key.trim(), value.trim()))
                .collect();
            return Ok(Self(FIELDS.iter().filter_map(|&(key, _)| Some((key, lines.get(key)?.to_string()))).collect()));
        }
        let xml =
            text.find("<cih>").zip(text.rfind("</cih>")).and_then(|(start, end)| text.get(start..end + "</cih>".len()));
        let document = roxmltree::Document::parse(xml.context("it holds no <cih> element")?)?;
        let value = |route: &str| {
            let node = route
                .split('/')
                .try_fold(document.root_element(), |node, name| node.children().find(|child| child.has_tag_name(name)));
            Some(node?.text()?.trim().to_string())
        };
        Ok(Self(FIELDS.iter().filter_map(|&(key, route)| Some((key, value(route)?))).collect()))
    }

    /// Parses a field that the header may lack.
    fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.0
            .get(key)
            .map(|text| {
                text.parse()
                    .ok()
                    .with_context(|| format!("the header's {key} is '{text}', which is not a valid number"))
            })
            .transpose()
    }

    /// Parses a field that the header must have.
    fn number<T: FromStr>(&self, key: &str) -> Result<T> {
        self.optional(key)?.with_context(|| format!("the header has no {key}"))
    }

    /// Whether a field has this value, in either letter case.
    fn has_value(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_some_and(|text| text.eq_ignore_ascii_case(value))
    }

    /// Whether the header describes an export to a format other than `.mraw`.
    fn is_of_export(&self) -> bool {
        self.0.contains_key("File Format") && !self.has_value("File Format", "mraw")
    }

    /// The recording's rate, and the number of its frames for each that was saved.
    fn rate_and_step(&self) -> Result<(f64, i32)> {
        let rate: f64 = self.number("Record Rate(fps)")?;
        ensure!(rate > 0.0 && rate.is_finite(), "the header's record rate is {rate}");
        Ok((rate, self.optional::<i32>("Save Step")?.unwrap_or(1).max(1)))
    }

    /// The exposure in seconds. A `.cih` states it as `1/50000`, and a `.cihx` as `50000`.
    fn exposure_s(&self) -> Option<f64> {
        let per_second: f64 = self.0.get("Shutter Speed(s)")?.trim_start_matches("1/").parse().ok()?;
        (per_second >= 1.0).then(|| 1.0 / per_second)
    }
}

/// The file beside `path` with one of `extensions`, in either letter case.
pub fn companion(path: &Path, extensions: &[&str]) -> Option<PathBuf> {
    let spellings = extensions.iter().flat_map(|extension| [extension.to_string(), extension.to_uppercase()]);
    spellings.map(|extension| path.with_extension(extension)).find(|path| path.is_file())
}

/// Whether a header describes an export to some other format.
pub fn describes_export(path: &Path) -> bool {
    Header::read(path).is_ok_and(|header| header.is_of_export())
}

/// The paths, without their extension, at which a header would describe this file. The likeliest is first.
///
/// The images of a sequence have the header's name before their numbers.
pub fn header_stems(file: &Path) -> Vec<PathBuf> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut names = vec![&*stem];
    if image_stem(file).is_some() {
        let before_number = stem.trim_end_matches(|c: char| c.is_ascii_digit());
        // The header's name may itself end in digits, as C001H001S0001 does.
        names.extend(
            stem.len().checked_sub(EXPORT_DIGITS).filter(|&end| end > before_number.len()).map(|end| &stem[..end]),
        );
        names.extend([before_number, before_number.trim_end_matches(['_', '-', ' '])]);
    }
    names.into_iter().filter(|name| !name.is_empty()).map(|name| file.with_file_name(name)).collect()
}

/// The ticks (frame periods) a second of an exported video, from the header beside its first file, if there is one. For
/// an image sequence, `tick_step` is the least difference between two frames' numbers.
pub fn export_fps(first: &Path, tick_step: Option<i64>) -> Result<Option<f64>> {
    let header_at = |stem: PathBuf| companion(&stem.with_added_extension("cih"), &["cihx", "cih"]);
    let stems = if tick_step.is_some() { header_stems(first) } else { vec![first.with_extension("")] };
    let Some(path) = stems.into_iter().find_map(header_at) else { return Ok(None) };
    let read = || {
        let header = Header::read(&path)?;
        if !header.is_of_export() {
            return Ok(None);
        }
        let (rate, step) = header.rate_and_step()?;
        // The files may have the numbers of the recording's frames, or count those that were saved.
        anyhow::Ok(Some(if tick_step == Some(step.into()) { rate } else { rate / f64::from(step) }))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Opens a recording from the path of either its `.mraw` or its header.
pub fn open(path: &Path) -> Result<VideoReader> {
    let header_path =
        companion(path, &["cihx", "cih"]).context("there is no .cihx or .cih header of the same name beside it")?;
    let header = Header::read(&header_path).with_context(|| format!("cannot read {}", header_path.display()))?;
    let mut file =
        File::open(companion(path, &["mraw"]).context("there is no .mraw file of the same name beside it")?)?;

    let (packing, channels, stored_bits) = match header.number("Color Bit")? {
        8 => (Packing::Byte, 1, 8),
        12 => (Packing::Packed12, 1, 12),
        16 => (Packing::LittleEndian16, 1, 16),
        24 => (Packing::Byte, 3, 8),
        36 => (Packing::Packed12, 3, 12),
        48u32 => (Packing::LittleEndian16, 3, 16),
        bits => bail!("{bits} bits a pixel are not supported"),
    };
    let bit_depth = header.optional("EffectiveBit Depth")?.unwrap_or(stored_bits).min(stored_bits);
    let shape = Shape::new(header.number("Image Width")?, header.number("Image Height")?, channels, bit_depth)?;
    let shift = if header.has_value("EffectiveBit Side", "higher") { stored_bits - bit_depth } else { 0 };

    let count: u32 = header.number("Total Frame")?;
    check_length(count.into())?;
    let frame_bytes = packing.bytes(shape.samples());
    let size = file.metadata()?.len();
    let expected = u64::from(count) * frame_bytes as u64;
    ensure!(size == expected, "the .mraw has {size} bytes, but the header's {count} frames of {shape} need {expected}");

    let (rate, step) = header.rate_and_step()?;
    let start = i64::from(header.optional::<i32>("Start Frame")?.unwrap_or(0));
    let fps = rate / f64::from(step);
    let mut notes = Vec::new();
    if step > 1 {
        notes.push(format!(
            "it was saved with a step of {step}, which is read as {fps} frames a second; --fps overrides that"
        ));
    }

    let exposure_s = header.exposure_s();
    let frames = (0..i64::from(count)).map(move |tick| {
        let mut bytes = vec![0; frame_bytes];
        file.read_exact(&mut bytes)?;
        let mut samples = packing.unpack(&bytes);
        let unused_bits = !(u16::MAX >> (16 - bit_depth) << shift);
        ensure!(
            samples.iter().fold(0, |all, v| all | v) & unused_bits == 0,
            "frame {tick} has values outside the {bit_depth} effective bits that the header states"
        );
        samples.iter_mut().for_each(|v| *v >>= shift);
        let number = start + tick * i64::from(step);
        let stamp = Stamp {
            tick,
            camera_frame: Some(number),
            stamp_s: Some(number as f64 / rate),
            exposure_s,
            source_file: None,
        };
        Ok(Frame { image: Image::new(shape, samples)?, stamp })
    });
    Ok(VideoReader::new(Rate::new(Clock::Header, Some(fps)), notes, frames))
}
