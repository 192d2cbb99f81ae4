//! Writes overlays, which are frames with their labels drawn on, as ordinary video, such as MP4, through the `ffmpeg`
//! program.

use super::files::extension;
use super::subprocess::{Subprocess, input_command};
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::Image;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The rate at which the video plays, which is slow enough to follow a fragment by eye.
const PLAYBACK_FPS: &str = "10";

/// The comment in the video's metadata by which a later export knows that it may replace the file.
const MARK: &str = "An overlay by framelake";

/// ffmpeg's name for the container that a file's name asks for.
pub fn container(path: &Path) -> Option<&'static str> {
    let known = [("mp4", "mp4"), ("mov", "mov"), ("mkv", "matroska"), ("webm", "webm"), ("avi", "avi")];
    known.into_iter().find(|known| known.0 == extension(path)).map(|known| known.1)
}

/// The values that ffprobe gives for `entries`.
fn probe(path: &Path, entries: &str, options: &[&str]) -> Result<String> {
    let mut ffprobe = input_command("ffprobe", path);
    ffprobe.args(options).args(["-show_entries", entries, "-of", "csv=p=0"]);
    let output = ffprobe.output().context("writing a video needs the programs ffmpeg and ffprobe on the PATH")?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Whether framelake wrote the video at `path`.
pub fn is_our_own(path: &Path) -> Result<bool> {
    Ok(probe(path, "format_tags=comment", &[])? == MARK)
}

/// A running ffmpeg that encodes the frames written to it into a file.
pub struct Encoder {
    ffmpeg: Subprocess,
    path: PathBuf,
    /// The number of frames written so far.
    frames: usize,
}

impl Encoder {
    /// Starts ffmpeg on frames of this size. `container` is a name from [`container`].
    pub fn start(path: &Path, container: &str, width: i32, height: i32) -> Result<Self> {
        let mut output = OsString::from("file:");
        let mut ffmpeg = Command::new("ffmpeg");
        output.push(path);
        ffmpeg
            .args(["-v", "error", "-y", "-f", "rawvideo", "-pix_fmt", "rgb24", "-r", PLAYBACK_FPS])
            .args(["-s", &format!("{width}x{height}"), "-i", "-"])
            // Most players need this pixel format, and it needs even sides.
            .args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-f", container])
            .args(["-metadata", &format!("comment={MARK}")])
            .arg(output)
            .stdin(Stdio::piped());
        let ffmpeg = Subprocess::start(&mut ffmpeg).context("writing a video needs the program ffmpeg on the PATH")?;
        Ok(Self { ffmpeg, path: path.into(), frames: 0 })
    }

    /// Sends an 8-bit RGB frame to ffmpeg.
    pub fn write(&mut self, image: &Image) -> Result<()> {
        let bytes: Vec<u8> = image.samples.iter().map(|&sample| sample as u8).collect();
        self.frames += 1;
        let written = self.ffmpeg.child.stdin.as_mut().context("the video is finished")?.write_all(&bytes);
        written.or_else(|error| self.finish().and(Err(error.into())))
    }

    /// Waits for ffmpeg, and counts the frames in the file, since ffmpeg exits with 0 from some failures to write.
    pub fn finish(&mut self) -> Result<()> {
        self.ffmpeg.finish("write")?;
        let held = probe(&self.path, "stream=nb_read_packets", &["-count_packets"])?;
        ensure!(held == self.frames.to_string(), "ffmpeg has not written all its frames: the disk may be full");
        Ok(())
    }
}
