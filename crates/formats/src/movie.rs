//! Writes ordinary video, through the `ffmpeg` program.

use super::extension;
use super::program::Running;
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::Image;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// Slow enough to follow a fragment by eye.
const PLAYBACK_FPS: &str = "10";

/// ffmpeg's name for the container that a file's name asks for.
pub fn container(path: &Path) -> Option<&'static str> {
    let known = [("mp4", "mp4"), ("mov", "mov"), ("mkv", "matroska"), ("webm", "webm"), ("avi", "avi")];
    known.into_iter().find(|known| known.0 == extension(path)).map(|known| known.1)
}

pub struct Encoder(Running);

impl Encoder {
    pub fn start(path: &Path, container: &str, width: i32, height: i32) -> Result<Self> {
        let (mut output, mut ffmpeg) = (OsString::from("file:"), Command::new("ffmpeg"));
        output.push(path);
        ffmpeg
            .args(["-v", "error", "-y", "-f", "rawvideo", "-pix_fmt", "rgb24", "-r", PLAYBACK_FPS])
            .args(["-s", &format!("{width}x{height}"), "-i", "-"])
            // Most players need this pixel format, and it needs even sides.
            .args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-f", container])
            .arg(output)
            .stdin(Stdio::piped());
        Running::start(&mut ffmpeg).map(Self).context("writing a video needs the program ffmpeg on the PATH")
    }

    /// Takes an 8-bit RGB frame.
    pub fn write(&mut self, image: &Image) -> Result<()> {
        let bytes: Vec<u8> = image.samples.iter().map(|&sample| sample as u8).collect();
        let written = self.0.child.stdin.as_mut().context("the video is finished")?.write_all(&bytes);
        written.or_else(|error| self.finish().and(Err(error.into())))
    }

    pub fn finish(&mut self) -> Result<()> {
        let (succeeded, complaints) = self.0.wait()?;
        ensure!(succeeded, "ffmpeg cannot write it: {}", String::from_utf8_lossy(&complaints).trim());
        Ok(())
    }
}
