//! Finds the videos among a user's files, and reads their frames one at a time, with the camera's own numbers and
//! times.
//!
//! [`search`] gives a [`Source`] for each video, and [`Source::open`] picks the reader for its format.

mod candidates;
pub mod cine;
pub mod cine_writer;
mod ffmpeg;
mod librir;
mod norpix;
mod numbering;
mod packing;
pub mod pcr;
mod photron;
mod search;
mod sequence;
mod skipped;
mod still;
mod tiff;
mod timing;

pub use candidates::{Candidate, Candidates, candidates};
pub use numbering::Dash;
pub use search::{Grouping, SearchResult, among, search};
pub use sequence::Numbers;
pub use skipped::SkippedFiles;
pub use timing::{Clock, Rate, Timing};

use anyhow::{Result, bail, ensure};
use framelake_analysis::image::Image;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The most frames in one video. The times of all frames are held in memory.
const MAX_FRAMES: u64 = 10_000_000;

/// Refuses a count of frames above the limit, before anything is allocated for it.
pub fn check_length(frames: u64) -> Result<()> {
    ensure!(frames <= MAX_FRAMES, "it has or states {frames} frames, and the limit is {MAX_FRAMES}: save it in parts");
    Ok(())
}

/// What is known of a frame besides its pixels. The lake stores it as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// Frame periods since the first frame. The count skips where files or stamps show that frames are missing.
    pub tick: i64,
    /// The frame's number in the camera's recording, or in its file's name.
    pub camera_frame: Option<i64>,
    /// Seconds from the trigger, where that is known, or else from the first frame.
    pub stamp_s: Option<f64>,
    pub exposure_s: Option<f64>,
    /// The name of the file that held this frame alone.
    pub source_file: Option<String>,
}

/// A decoded frame with its stamp.
pub struct Frame {
    pub image: Image,
    pub stamp: Stamp,
}

/// An open video of any format: its metadata, and an iterator that decodes its frames in order.
pub struct VideoReader {
    pub rate: Rate,
    /// A pixel's width over its height, if the file says that they differ.
    pub pixel_aspect: Option<f64>,
    /// What the user should know about how the file was read.
    pub notes: Vec<String>,
    pub frames: Box<dyn Iterator<Item = Result<Frame>>>,
}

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

/// The types of file that can be ingested, as told by their extensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FileType {
    Cine,
    /// Norpix StreamPix's `.seq`.
    Norpix,
    /// WEST's raw infrared format.
    Pcr,
    /// Photron's `.mraw`, which holds only pixels.
    Photron,
    /// The `.cih` or `.cihx` that describes a Photron recording.
    PhotronHeader,
    Tiff,
    /// An image of any other type, such as PNG.
    Still,
    /// Ordinary video, which ffmpeg decodes.
    Container,
}

impl FileType {
    fn of(path: &Path) -> Option<Self> {
        Some(match super::extension(path).as_str() {
            "cine" => Self::Cine,
            "seq" => Self::Norpix,
            "pcr" => Self::Pcr,
            "mraw" => Self::Photron,
            "cih" | "cihx" => Self::PhotronHeader,
            "tif" | "tiff" => Self::Tiff,
            "png" | "bmp" | "jpg" | "jpeg" | "pgm" | "ppm" => Self::Still,
            "mp4" | "m4v" | "mov" | "avi" | "mkv" | "webm" | "mpg" | "mpeg" | "wmv" | "mts" | "y4m" | "h264"
            | "h265" => Self::Container,
            _ => return None,
        })
    }
}

/// An image's name without its extension, or `None` if the extension is not an image's.
pub fn image_stem(name: &Path) -> Option<PathBuf> {
    matches!(FileType::of(name), Some(FileType::Still | FileType::Tiff)).then(|| name.with_extension(""))
}

/// Whether pixels with this ratio of width to height are square but for rounding.
fn is_square(aspect: f64) -> bool {
    (aspect - 1.0).abs() <= 0.005
}

/// Whether the extension is that of a file that can be ingested: a video, an image or a Photron header.
pub fn is_film(path: &Path) -> bool {
    FileType::of(path).is_some()
}

pub fn is_tiff(path: &Path) -> bool {
    FileType::of(path) == Some(FileType::Tiff)
}

/// A test for the files that belong to the video at `path`: the file itself, and its Photron header or frames. Returns
/// `None` if `path` is of no known type.
pub fn parts_of(path: &Path) -> Option<impl Fn(&Path) -> bool> {
    let is_photron = |path: &Path| matches!(FileType::of(path), Some(FileType::Photron | FileType::PhotronHeader));
    let is_part = move |other: &Path| {
        let is_its_header = FileType::of(other) == Some(FileType::PhotronHeader)
            && photron::header_stems(path).contains(&other.with_extension(""));
        other == path
            || is_its_header
            || is_photron(path) && is_photron(other) && other.with_extension("") == path.with_extension("")
    };
    FileType::of(path).map(|_| is_part)
}

/// Whether `path` is a TIFF that holds a whole video, and not one frame of it.
pub fn is_tiff_film(path: &Path) -> bool {
    is_tiff(path) && tiff::has_several_frames(path)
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
        if is_tiff(first) {
            let series = if let Self::Series(_, series) = self { Some(&**series) } else { None };
            // A file that cannot be read fails as a frame, under its own name.
            let _ = tiff::describe(first, series, &mut reader);
        }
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
            Self::Sequence(files, numbers) => sequence::open(files.clone(), *numbers),
            Self::Series(path, series) => tiff::open_series(path, series),
            Self::File(path) => match FileType::of(path) {
                Some(FileType::Cine) => cine::open(path),
                Some(FileType::Norpix) => norpix::open(path),
                Some(FileType::Pcr) => pcr::open(path),
                Some(FileType::Photron | FileType::PhotronHeader) => photron::open(path),
                Some(FileType::Container) => ffmpeg::open(path),
                Some(FileType::Tiff) if tiff::has_several_frames(path) => tiff::open(path),
                Some(FileType::Tiff | FileType::Still) => {
                    Ok(VideoReader::untimed([read_image_file(path, Stamp::default())].into_iter()))
                }
                None => bail!(
                    "not a known kind of film: framelake reads cine, mraw, Norpix seq, PCR, TIFF, PNG, BMP, JPEG, PGM and ordinary video"
                ),
            },
        }
    }
}

impl VideoReader {
    fn new(rate: Rate, notes: Vec<String>, frames: impl Iterator<Item = Result<Frame>> + 'static) -> Self {
        Self { rate, pixel_aspect: None, notes, frames: Box::new(frames) }
    }

    /// A reader of frames that have neither times nor a rate.
    fn untimed(frames: impl Iterator<Item = Result<Frame>> + 'static) -> Self {
        Self::new(Rate::new(Clock::None, None), vec![], frames)
    }
}

/// Reads an image file as one frame, and records the file's name in its stamp.
fn read_image_file(path: &Path, stamp: Stamp) -> Result<Frame> {
    let image = if is_tiff(path) { tiff::read_first(path) } else { still::read(path) }?;
    let source_file = path.file_name().map(|name| name.to_string_lossy().into_owned());
    Ok(Frame { image, stamp: Stamp { source_file, ..stamp } })
}
