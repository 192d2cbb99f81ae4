//! What ffprobe says of a video and of each of its frames.

use crate::program::reading;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::Path;

const ENTRIES: &str = "format=format_name\
    :stream=pix_fmt,time_base,avg_frame_rate,r_frame_rate,nb_frames,sample_aspect_ratio\
    :stream_side_data=side_data_type,displaymatrix\
    :frame=width,height,crop_top,crop_bottom,crop_left,crop_right,best_effort_timestamp\
    :frame_side_data=displaymatrix";

pub struct Probe {
    /// ffmpeg's name for the container.
    pub container: String,
    pub stream: Stream,
    /// At least one.
    pub frames: Vec<Frame>,
    pub pixel_format: PixelFormat,
}

#[derive(Deserialize)]
struct Report {
    format: Format,
    #[serde(default)]
    streams: Vec<Stream>,
    #[serde(default)]
    frames: Vec<Frame>,
    pixel_formats: Vec<PixelFormat>,
}

#[derive(Deserialize)]
struct Format {
    format_name: String,
}

#[derive(Deserialize)]
pub struct Stream {
    pix_fmt: String,
    pub time_base: String,
    pub avg_frame_rate: String,
    pub r_frame_rate: String,
    pub nb_frames: Option<String>,
    pub sample_aspect_ratio: Option<String>,
    #[serde(default)]
    pub side_data_list: Vec<SideData>,
}

#[derive(Deserialize)]
pub struct SideData {
    pub side_data_type: Option<String>,
    pub displaymatrix: Option<String>,
}

/// Newer versions of ffprobe give the size before the codec's cropping, and that cropping beside it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Frame {
    width: u32,
    height: u32,
    crop_top: u32,
    crop_bottom: u32,
    crop_left: u32,
    crop_right: u32,
    pub best_effort_timestamp: Option<i64>,
    pub side_data_list: Vec<SideData>,
}

#[derive(Deserialize)]
pub struct PixelFormat {
    pub name: String,
    pub flags: PixelFlags,
    #[serde(default)]
    pub components: Vec<Component>,
}

#[derive(Deserialize)]
pub struct PixelFlags {
    pub rgb: u8,
    pub palette: u8,
}

#[derive(Deserialize)]
pub struct Component {
    pub bit_depth: u8,
}

impl Frame {
    /// The width and height with which ffmpeg decodes it.
    pub fn size(&self) -> [u32; 2] {
        [
            self.width.saturating_sub(self.crop_left + self.crop_right),
            self.height.saturating_sub(self.crop_top + self.crop_bottom),
        ]
    }
}

/// Both programs conceal damage and carry on, so anything they complain of fails the file.
pub fn check(succeeded: bool, complaints: &[u8]) -> Result<()> {
    let complaints = String::from_utf8_lossy(complaints);
    ensure!(
        succeeded && complaints.is_empty(),
        "ffmpeg cannot decode it: {}",
        complaints.lines().next().unwrap_or("no reason given")
    );
    Ok(())
}

pub fn ratio(text: &str) -> Option<f64> {
    let (above, below) = text.split_once(['/', ':'])?;
    Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?).filter(|value| value.is_normal())
}

impl Probe {
    pub fn of(path: &Path) -> Result<Self> {
        let output = reading("ffprobe", path)
            .args(["-select_streams", "V:0", "-show_pixel_formats", "-show_entries", ENTRIES, "-of", "json"])
            .output()
            .context("ordinary video needs the programs ffmpeg and ffprobe on the PATH")?;
        check(output.status.success(), &output.stderr)?;
        let Report { format, mut streams, frames, pixel_formats } =
            serde_json::from_slice(&output.stdout).context("ffprobe does not describe it as a video")?;
        let stream = streams.pop().filter(|_| !frames.is_empty()).context("it holds no video frames")?;
        let pixel_format = pixel_formats.into_iter().find(|format| format.name == stream.pix_fmt);
        let pixel_format = pixel_format.context("its pixel format is unknown")?;
        Ok(Self { container: format.format_name, stream, frames, pixel_format })
    }
}
