//! Runs ffprobe on a video file, and parses what it reports of the stream and of each frame.

use crate::subprocess::{check_exit, input_command};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::path::Path;

/// The fields that ffprobe is asked for.
const ENTRIES: &str = "format=format_name\
    :stream=pix_fmt,time_base,avg_frame_rate,r_frame_rate,nb_frames,sample_aspect_ratio\
    :stream_side_data=side_data_type,displaymatrix\
    :frame=width,height,crop_top,crop_bottom,crop_left,crop_right,best_effort_timestamp\
    :frame_side_data=displaymatrix";

/// What ffprobe reports of a file's first video stream.
pub struct Probe {
    /// ffmpeg's name for the container.
    pub container: String,
    pub stream: Stream,
    /// The stream's frames, of which there is at least one.
    pub frames: Vec<Frame>,
    pub pixel_format: PixelFormat,
}

/// The top-level object of ffprobe's JSON.
#[derive(Deserialize)]
struct Report {
    format: Format,
    #[serde(default)]
    streams: Vec<Stream>,
    #[serde(default)]
    frames: Vec<Frame>,
    pixel_formats: Vec<PixelFormat>,
}

/// ffprobe's entry for the container.
#[derive(Deserialize)]
struct Format {
    format_name: String,
}

/// ffprobe's entry for a video stream. Rates and ratios are text, for [`ratio`] to parse.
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

/// Extra data on a stream or a frame, such as a rotation or a crop.
#[derive(Deserialize)]
pub struct SideData {
    pub side_data_type: Option<String>,
    pub displaymatrix: Option<String>,
}

/// ffprobe's entry for a frame. Newer versions give the size before the codec's cropping, and that cropping beside it.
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

/// ffmpeg's description of a pixel format, such as `yuv420p`.
#[derive(Deserialize)]
pub struct PixelFormat {
    pub name: String,
    pub flags: PixelFlags,
    #[serde(default)]
    pub components: Vec<Component>,
}

/// The traits of a pixel format, each 0 or 1.
#[derive(Deserialize)]
pub struct PixelFlags {
    pub rgb: u8,
    pub palette: u8,
}

/// One channel of a pixel format.
#[derive(Deserialize)]
pub struct Component {
    pub bit_depth: u8,
}

impl Frame {
    /// The width and height with which ffmpeg decodes the frame.
    pub fn size(&self) -> [u32; 2] {
        [
            self.width.saturating_sub(self.crop_left + self.crop_right),
            self.height.saturating_sub(self.crop_top + self.crop_bottom),
        ]
    }
}

/// Parses a ratio such as `30000/1001` or `4:3`. Returns `None` for zero, or for the `0/0` of an unknown value.
pub fn ratio(text: &str) -> Option<f64> {
    let (above, below) = text.split_once(['/', ':'])?;
    Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?).filter(|value| value.is_normal())
}

impl Probe {
    /// Runs ffprobe, which decodes the whole file, and would by default use one thread for that.
    pub fn of(path: &Path) -> Result<Self> {
        let output = input_command("ffprobe", path)
            .args(["-threads", "auto"])
            .args(["-select_streams", "V:0", "-show_pixel_formats", "-show_entries", ENTRIES, "-of", "json"])
            .output()
            .context("ordinary video needs the programs ffmpeg and ffprobe on the PATH")?;
        check_exit("decode", output.status, &output.stderr)?;
        let Report { format, mut streams, frames, pixel_formats } =
            serde_json::from_slice(&output.stdout).context("ffprobe does not describe it as a video")?;
        let stream = streams.pop().filter(|_| !frames.is_empty()).context("it holds no video frames")?;
        let pixel_format = pixel_formats.into_iter().find(|format| format.name == stream.pix_fmt);
        let pixel_format = pixel_format.context("its pixel format is unknown")?;
        Ok(Self { container: format.format_name, stream, frames, pixel_format })
    }
}
