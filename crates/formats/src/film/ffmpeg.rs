//! Ordinary video, decoded by the `ffmpeg` program.
//!
//! Grey and YUV video gives its luma plane exactly as stored, with no range conversion. Anything
//! else gives RGB.

use super::packing::Packing;
use super::timing::always_increase;
use super::{Clock, Film, Frame, Stamp, librir};
use crate::program::Running;
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape};
use serde::Deserialize;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Deserialize)]
struct Probe {
    #[serde(default)]
    streams: Vec<Stream>,
    #[serde(default)]
    frames: Vec<ProbedFrame>,
    pixel_formats: Vec<PixelFormat>,
}

#[derive(Deserialize)]
struct Stream {
    pix_fmt: String,
    time_base: String,
    avg_frame_rate: String,
    r_frame_rate: String,
    #[serde(default)]
    side_data_list: Vec<SideData>,
}

#[derive(Deserialize)]
struct SideData {
    #[serde(default)]
    rotation: i32,
}

#[derive(Deserialize)]
struct ProbedFrame {
    width: u32,
    height: u32,
    best_effort_timestamp: Option<i64>,
}

#[derive(Deserialize)]
struct PixelFormat {
    name: String,
    flags: PixelFlags,
    #[serde(default)]
    components: Vec<Component>,
}

#[derive(Deserialize)]
struct PixelFlags {
    rgb: u8,
    palette: u8,
}

#[derive(Deserialize)]
struct Component {
    bit_depth: u8,
}

/// A command that can open local files and nothing else, whatever the video refers to.
fn command(program: &str, path: &Path) -> Command {
    let mut input = OsString::from("file:");
    input.push(path);
    let mut command = Command::new(program);
    command.args(["-v", "error", "-protocol_whitelist", "file", "-i"]).arg(input).stdin(Stdio::null());
    command
}

/// Both programs conceal damage and carry on, so anything they complain of fails the file.
fn check(succeeded: bool, complaints: &[u8]) -> Result<()> {
    let complaints = String::from_utf8_lossy(complaints);
    ensure!(
        succeeded && complaints.is_empty(),
        "ffmpeg cannot decode it: {}",
        complaints.lines().next().unwrap_or("no reason given")
    );
    Ok(())
}

fn probe(path: &Path) -> Result<Probe> {
    let entries = "stream=pix_fmt,time_base,avg_frame_rate,r_frame_rate:stream_side_data=rotation\
        :frame=width,height,best_effort_timestamp";
    let output = command("ffprobe", path)
        .args(["-select_streams", "V:0", "-show_pixel_formats", "-show_entries", entries, "-of", "json"])
        .output()
        .context("ordinary video needs the programs ffmpeg and ffprobe on the PATH")?;
    check(output.status.success(), &output.stderr)?;
    serde_json::from_slice(&output.stdout).context("ffprobe does not describe it as a video")
}

fn ratio(text: &str) -> Option<f64> {
    let (above, below) = text.split_once('/')?;
    Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?).filter(|value| value.is_normal())
}

/// Seconds from the first frame, if every frame has a usable time.
fn times(frames: &[ProbedFrame], stream: &Stream) -> Option<Vec<f64>> {
    let (first, unit) = (frames[0].best_effort_timestamp?, ratio(&stream.time_base)?);
    let times: Option<Vec<f64>> =
        frames.iter().map(|frame| Some((frame.best_effort_timestamp? - first) as f64 * unit)).collect();
    times.filter(|times| always_increase(times))
}

pub fn open(path: &Path) -> Result<Film> {
    ensure!(librir::trailer_bytes(&File::open(path)?)?.is_none(), librir::REFUSAL);
    let probe = probe(path)?;
    let (stream, first) = probe.streams.first().zip(probe.frames.first()).context("it holds no video frames")?;
    ensure!(
        probe.frames.iter().all(|frame| (frame.width, frame.height) == (first.width, first.height)),
        "its frames change size"
    );
    let format = probe
        .pixel_formats
        .iter()
        .find(|format| format.name == stream.pix_fmt)
        .context("its pixel format is unknown")?;
    let bits = format.components.iter().map(|component| component.bit_depth).max().unwrap_or(8).max(8);
    let rgb = format.flags.rgb + format.flags.palette > 0;
    let (filter, pixel_format, bits) = match (rgb, bits) {
        (false, 8) => ("extractplanes=y", "gray".into(), 8),
        (false, _) => ("extractplanes=y", format!("gray{bits}le"), bits),
        (true, 8) => ("null", "rgb24".into(), 8),
        (true, _) => ("null", "rgb48le".into(), 16),
    };
    // ffmpeg turns a phone's sideways video upright.
    let sideways = stream.side_data_list.iter().any(|data| data.rotation.rem_euclid(180) == 90);
    let (width, height) = if sideways { (first.height, first.width) } else { (first.width, first.height) };
    let shape = Shape::new(width, height, if rgb { 3 } else { 1 }, bits)?;

    let mut ffmpeg = command("ffmpeg", path);
    ffmpeg
        .args(["-map", "0:V:0", "-vf", &format!("{filter},setpts=N/TB"), "-fps_mode", "passthrough"])
        .args(["-pix_fmt", &pixel_format, "-f", "rawvideo", "-"])
        .stdout(Stdio::piped());
    let mut decoder = Decoder { ffmpeg: Running::start(&mut ffmpeg).context("cannot start ffmpeg")?, shape };

    // AVI and MPEG files leave some frames without a time, and have a constant rate.
    let (count, stated_fps) = (probe.frames.len(), ratio(&stream.avg_frame_rate).or(ratio(&stream.r_frame_rate)));
    let times = times(&probe.frames, stream).or(stated_fps.map(|fps| (0..count).map(|i| i as f64 / fps).collect()));
    let clock = if times.is_some() { Clock::Container } else { Clock::None };
    let ticks = times.as_ref().map_or_else(|| (0..count as i64).collect(), |times| clock.ticks(times));
    // One of librir's films that has lost its trailer still has next to nothing in its luma plane.
    let mut is_suspect = stream.pix_fmt == "yuv444p";
    let frames = (0..count).map(move |i| {
        let image = decoder.read(i + 1 == count)?;
        is_suspect = is_suspect && image.samples.iter().all(|&luma| luma < 8);
        ensure!(
            !is_suspect || i + 1 < count,
            "all its frames are blacker than black, so it seems that {}",
            librir::REFUSAL
        );
        let stamp = Stamp { tick: ticks[i], stamp_s: times.as_ref().map(|times| times[i]), ..Stamp::default() };
        Ok(Frame { image, stamp })
    });
    let colour_dropped = !rgb && format.components.len() >= 3;
    let notes = colour_dropped.then(|| "only its brightness (luma) is stored".into()).into_iter().collect();
    Ok(Film { clock, stated_fps, notes, frames: Box::new(frames) })
}

struct Decoder {
    ffmpeg: Running,
    shape: Shape,
}

impl Decoder {
    fn read(&mut self, last: bool) -> Result<Image> {
        let mut bytes = Vec::with_capacity(self.shape.bytes());
        let output = self.ffmpeg.child.stdout.as_mut().expect("the output is piped");
        output.take(self.shape.bytes() as u64 + u64::from(last)).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= self.shape.bytes(), "ffmpeg gave more frames than ffprobe counted");
        if last || bytes.len() < self.shape.bytes() {
            let (succeeded, complaints) = self.ffmpeg.wait()?;
            check(succeeded, &complaints)?;
        }
        let packing = if self.shape.bit_depth == 8 { Packing::Byte } else { Packing::LittleEndian16 };
        Image::new(self.shape, packing.unpack(&bytes)).context("ffmpeg gave fewer frames than ffprobe counted")
    }
}
