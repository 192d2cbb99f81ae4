//! A video's source files, and the choice of the reader that opens them.

use super::reader::VideoReader;
use super::sequence::{self, Numbers, read_image_file};
use super::stamp::Stamp;
use super::timing::{Clock, Rate};
use super::{cine, ffmpeg, norpix, pcr, photron, tiff};
use crate::file_type::{FileType, is_tiff};
use anyhow::{Result, bail};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// The file, or numbered files, of one video.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// A file with one video, or one still image.
    File(PathBuf),
    /// One of several series in an OME-TIFF.
    Series(PathBuf, Box<tiff::Series>),
    /// An image sequence: each file with its number, and what the user says that those numbers are.
    Sequence(Vec<(i64, PathBuf)>, Option<Numbers>),
}

impl Source {
    /// The files that hold the video's frames, in order.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::File(path) | Self::Series(path, _) => vec![path.clone()],
            Self::Sequence(files, _) => files.iter().map(|(_, path)| path.clone()).collect(),
        }
    }

    /// The file, or the folder of a sequence.
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) | Self::Series(path, _) => path,
            Self::Sequence(files, _) => files[0].1.parent().unwrap_or(&files[0].1),
        }
    }

    /// Opens the video. Unless the camera stamped its frames, an export takes its rate from a Photron header beside it.
    pub fn open(&self) -> Result<VideoReader> {
        let mut reader = self.open_frames()?;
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
    fn open_frames(&self) -> Result<VideoReader> {
        match self {
            Self::Sequence(files, numbers) => {
                let reader = sequence::open(files.clone(), *numbers)?;
                Ok(with_image_metadata(reader, &files[0].1))
            }
            Self::Series(path, series) => tiff::open_series(path, series),
            Self::File(path) => match FileType::of(path) {
                Some(FileType::Cine) => cine::open(path),
                Some(FileType::Norpix) => norpix::open(path),
                Some(FileType::Pcr) => pcr::open(path),
                Some(FileType::Photron | FileType::PhotronHeader) => photron::open(path),
                Some(FileType::Container) => ffmpeg::open(path),
                Some(FileType::Tiff) if tiff::has_several_frames(path) => tiff::open(path),
                Some(FileType::Tiff | FileType::Still) => {
                    let frame = read_image_file(path, Stamp::default());
                    Ok(with_image_metadata(VideoReader::untimed([frame].into_iter()), path))
                }
                None => bail!(
                    "not a known kind of film: framelake reads cine, mraw, Norpix seq, PCR, TIFF, PNG, BMP, JPEG, PGM and ordinary video"
                ),
            },
        }
    }
}

/// Adds the metadata of a video's first image file to its reader. Only a TIFF has any.
fn with_image_metadata(mut reader: VideoReader, first: &Path) -> VideoReader {
    if is_tiff(first) {
        // A file that cannot be read fails as a frame, under its own name.
        let _ = tiff::describe_image(first, &mut reader);
    }
    reader
}
