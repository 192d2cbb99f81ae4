//! A video's source files, and the choice of the reader that opens them.

use super::reader::VideoReader;
use super::recording::Recording;
use super::samples::Quantisation;
use super::sequence::{self, Numbers, read_image_file};
use super::stamp::Stamp;
use super::ticks::always_increase;
use super::timing::{Clock, Rate};
use super::{cine, ffmpeg, norpix, npy, pcr, photron, tiff, y16};
use crate::file_type::{FileType, is_tiff, may_be_stack};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The file, or numbered files, of one video.
#[derive(Clone)]
pub enum Source {
    /// A file with one video, or one still image.
    File(PathBuf),
    /// One of several series in an OME-TIFF.
    Series(PathBuf, Box<tiff::Series>),
    /// An image sequence: each file with its number, and what the user says that those numbers are.
    Sequence(Vec<(i64, PathBuf)>, Option<Numbers>),
    /// Several stacks that follow each other.
    Split(Recording),
    /// Frames that can be read only once, with the name that stands for their file.
    Stream(PathBuf, Arc<dyn Fn(Quantisation) -> Result<VideoReader> + Send + Sync>),
}

/// Whether `path` is a TIFF or an array that holds a whole video, and not one frame of it.
pub fn is_stack(path: &Path) -> bool {
    match FileType::of(path) {
        Some(FileType::Tiff) => tiff::has_several_frames(path),
        Some(FileType::Npy) => npy::has_several_frames(path),
        _ => false,
    }
}

impl Source {
    /// The files that hold the video's frames, in order.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::File(path) | Self::Series(path, _) | Self::Stream(path, _) => vec![path.clone()],
            Self::Split(recording) => recording.files(),
            Self::Sequence(files, _) => files.iter().map(|(_, path)| path.clone()).collect(),
        }
    }

    /// The first file, or the folder of a sequence.
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) | Self::Series(path, _) | Self::Stream(path, _) => path,
            Self::Split(recording) => &recording.parts[0].1,
            Self::Sequence(files, _) => files[0].1.parent().unwrap_or(&files[0].1),
        }
    }

    /// Opens the video. Unless the camera stamped its frames, an export takes its rate from a Photron header beside it.
    pub fn open(&self, quantisation: Quantisation) -> Result<VideoReader> {
        if let Self::Stream(_, open) = self {
            return open(quantisation);
        }
        let mut reader = self.open_frames(quantisation)?;
        let first = &self.files()[0];
        let may_be_export = matches!(FileType::of(first), Some(FileType::Container | FileType::Tiff | FileType::Still));
        if may_be_export
            && reader.rate.clock != Clock::Camera
            && let Some(fps) = photron::export_fps(first, self.min_step())?
        {
            reader.rate = Rate { even_fps: Some(fps), ..Rate::new(Clock::Header, Some(fps)) };
        }
        Ok(reader)
    }

    /// In a sequence, the least difference between the numbers of two frames.
    fn min_step(&self) -> Option<i64> {
        let Self::Sequence(files, _) = self else { return None };
        files.iter().tuple_windows().map(|(a, b)| b.0 - a.0).min().or(Some(1))
    }

    /// Opens the video with the reader for its format.
    fn open_frames(&self, quantisation: Quantisation) -> Result<VideoReader> {
        match self {
            Self::Sequence(files, numbers) => {
                let reader = sequence::open(files.clone(), *numbers, quantisation)?;
                Ok(with_image_metadata(reader, &files[0].1))
            }
            Self::Series(path, series) => tiff::open_series(path, series, quantisation),
            Self::Split(recording) => open_split(recording, quantisation),
            Self::File(path) | Self::Stream(path, _) => open_file(path, quantisation),
        }
    }
}

fn open_file(path: &Path, quantisation: Quantisation) -> Result<VideoReader> {
    if !may_be_stack(path) {
        quantisation.check_unused()?;
    }
    match FileType::of(path) {
        Some(FileType::Cine) => cine::open(path),
        Some(FileType::Norpix) => norpix::open(path),
        Some(FileType::Pcr) => pcr::open(path),
        Some(FileType::Photron | FileType::PhotronHeader) => photron::open(path),
        Some(FileType::Container) => y16::open(path)?.map_or_else(|| ffmpeg::open(path), Ok),
        Some(FileType::Tiff) if is_stack(path) => tiff::open(path, quantisation),
        Some(FileType::Npy) if is_stack(path) => npy::open(path, quantisation),
        Some(FileType::Tiff | FileType::Npy | FileType::Still) => {
            let frame = read_image_file(path, Stamp::default(), quantisation);
            Ok(with_image_metadata(VideoReader::untimed([frame].into_iter()), path))
        }
        None => bail!(
            "not a known kind of film: framelake reads cine, mraw, Norpix seq, PCR, TIFF, npy, PNG, BMP, JPEG, PGM and ordinary video"
        ),
    }
}

/// Reads a recording's stacks one after another. It has times if each of them has, and they increase throughout.
fn open_split(recording: &Recording, quantisation: Quantisation) -> Result<VideoReader> {
    if let Some([before, after]) = recording.gap() {
        bail!(
            "a part of the recording is missing or twice there, between {} and {}",
            before.display(),
            after.display()
        );
    }
    let files = recording.files();
    let times: Option<Vec<Vec<f64>>> = files.iter().map(|file| tiff::times(file)).collect();
    let times = times.map(|times| times.concat()).filter(|times| always_increase(times));
    let images_of = move |file: PathBuf| {
        let frames = open_file(&file, quantisation).map(|reader| reader.frames);
        let frames = frames.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        frames.map(move |frame| Ok(frame.with_context(|| file.display().to_string())?.image))
    };
    let mut reader = VideoReader::of_images(files.clone().into_iter().flat_map(images_of), times)?;
    reader.notes.push(format!("it is joined from {} files", files.len()));
    Ok(with_image_metadata(reader, &files[0]))
}

/// Adds the metadata of a video's first image file to its reader. Only a TIFF has any.
fn with_image_metadata(mut reader: VideoReader, first: &Path) -> VideoReader {
    if is_tiff(first) {
        // A file that cannot be read fails as a frame, under its own name.
        let _ = tiff::describe_image(first, &mut reader);
    }
    reader
}
