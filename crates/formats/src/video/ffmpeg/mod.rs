//! Reads ordinary video, such as MP4 or AVI, through the `ffmpeg` program.
//!
//! Grey and YUV video gives its luma plane exactly as stored, with no range conversion. A grey palette gives grey, and
//! anything else RGB.

mod geometry;
mod probe;
mod times;
mod truncation;

use super::librir;
use super::packing::Packing;
use super::reader::{Frame, VideoReader};
use super::stamp::Stamp;
use crate::subprocess::{Subprocess, input_command_with};
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape};
use geometry::Geometry;
use probe::Probe;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use times::FrameTimes;

/// The size of the palette that follows each frame of indices, with blue, green, red and alpha for each index.
const PALETTE_BYTES: usize = 4 * 256;

/// Probes and checks a video file, and starts to decode it.
pub fn open(path: &Path) -> Result<VideoReader> {
    ensure!(librir::trailer_bytes(&File::open(path)?)?.is_none(), librir::REFUSAL);
    let probe = Probe::of(path)?;
    truncation::check(path, &probe)?;
    let geometry = Geometry::of(&probe)?;
    let mut decoder = FfmpegDecoder::start(path, &probe, &geometry)?;
    let FrameTimes { rate, ticks, seconds } = times::of(&probe);

    let format = &probe.pixel_format;
    let mut notes = Vec::new();
    if format.flags.rgb == 0 && format.components.len() >= 3 {
        notes.push("only its brightness (luma) is stored".into());
    }
    if geometry.square != geometry.coded {
        notes.push("its pixels are not square, so it is stretched as a player shows it".into());
    }
    let count = probe.frames.len();
    // A librir video that has lost its trailer still has next to nothing in its luma plane.
    let mut is_suspect = format.name == "yuv444p";
    let frames = (0..count).map(move |i| {
        let image = decoder.read(i + 1 == count)?;
        is_suspect = is_suspect && image.samples.iter().all(|&luma| luma < 8);
        ensure!(
            !is_suspect || i + 1 < count,
            "all its frames are blacker than black, so it seems that {}",
            librir::REFUSAL
        );
        let stamp = Stamp { tick: ticks[i], stamp_s: seconds.as_ref().map(|seconds| seconds[i]), ..Stamp::default() };
        Ok(Frame { image: geometry.apply(image)?, stamp })
    });
    Ok(VideoReader::new(rate, notes, frames))
}

/// A running ffmpeg that writes raw frames to a pipe.
struct FfmpegDecoder {
    ffmpeg: Subprocess,
    /// The shape of the frames in the pipe, before [`Geometry`] is applied.
    shape: Shape,
    has_palette: bool,
}

impl FfmpegDecoder {
    /// Starts ffmpeg, with the output format that keeps the stored values.
    fn start(path: &Path, Probe { pixel_format: format, .. }: &Probe, geometry: &Geometry) -> Result<Self> {
        let bits = format.components.iter().map(|component| component.bit_depth).max().unwrap_or(8).max(8);
        let has_palette = format.flags.palette > 0;
        let (filter, output, channels, bits) = match (format.flags.rgb > 0, bits) {
            _ if has_palette => ("null", "pal8".into(), 1, 8),
            (false, 8) => ("extractplanes=y", "gray".into(), 1, 8),
            (false, _) => ("extractplanes=y", format!("gray{bits}le"), 1, bits),
            (true, 8) => ("null", "rgb24".into(), 3, 8),
            (true, _) => ("null", "rgb48le".into(), 3, 16),
        };
        let shape = Shape::new(geometry.coded[0], geometry.coded[1], channels, bits)?;
        let mut ffmpeg = input_command_with("ffmpeg", geometry.input_options(), path);
        ffmpeg
            .args(["-map", "0:V:0", "-vf", &format!("{filter},setpts=N/TB"), "-fps_mode", "passthrough"])
            .args(["-pix_fmt", &output, "-f", "rawvideo", "-"])
            .stdout(Stdio::piped());
        Ok(Self { ffmpeg: Subprocess::start(&mut ffmpeg).context("cannot start ffmpeg")?, shape, has_palette })
    }

    /// Reads the next frame. After the `last` one, it checks that ffmpeg has ended cleanly.
    fn read(&mut self, last: bool) -> Result<Image> {
        let wanted = self.shape.bytes() + if self.has_palette { PALETTE_BYTES } else { 0 };
        let mut bytes = Vec::with_capacity(wanted);
        let output = self.ffmpeg.child.stdout.as_mut().expect("the output is piped");
        output.take(wanted as u64 + u64::from(last)).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= wanted, "ffmpeg gave more frames than ffprobe counted");
        if last || bytes.len() < wanted {
            self.ffmpeg.finish("decode")?;
        }
        ensure!(bytes.len() == wanted, "ffmpeg gave fewer frames than ffprobe counted");
        let (pixels, palette) = bytes.split_at(self.shape.bytes());
        if self.has_palette {
            return apply_palette(self.shape, pixels, palette.as_chunks().0);
        }
        let packing = if self.shape.bit_depth == 8 { Packing::Byte } else { Packing::LittleEndian16 };
        Image::new(self.shape, packing.unpack(pixels))
    }
}

/// Converts palette indices to grey or RGB. A palette that is all black is one that the file lacks, and then the
/// indices are the brightness.
fn apply_palette(shape: Shape, indices: &[u8], palette: &[[u8; 4]]) -> Result<Image> {
    let colours = indices.iter().map(|&index| palette[usize::from(index)]);
    if palette.iter().all(|colour| colour[..3] == [0; 3]) {
        Image::new(shape, Packing::Byte.unpack(indices))
    } else if palette.iter().all(|[blue, green, red, _]| blue == green && green == red) {
        Image::new(shape, colours.map(|[grey, ..]| grey.into()).collect())
    } else {
        let samples = colours.flat_map(|[blue, green, red, _]| [red, green, blue].map(u16::from)).collect();
        Image::new(Shape::new(shape.width, shape.height, 3, 8)?, samples)
    }
}
