//! Tells the type of a camera file or an image from its extension alone.

use super::files::extension;
use std::path::{Path, PathBuf};

/// The types of file that can be ingested, as told by their extensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileType {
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
    /// A NumPy array.
    Npy,
    /// An image of any other type, such as PNG.
    Still,
    /// Ordinary video, which ffmpeg decodes.
    Container,
}

impl FileType {
    /// The type that the extension stands for, or `None` if that cannot be ingested.
    pub fn of(path: &Path) -> Option<Self> {
        Some(match extension(path).as_str() {
            "cine" => Self::Cine,
            "seq" => Self::Norpix,
            "pcr" => Self::Pcr,
            "mraw" => Self::Photron,
            "cih" | "cihx" => Self::PhotronHeader,
            "tif" | "tiff" => Self::Tiff,
            "npy" => Self::Npy,
            "png" | "bmp" | "jpg" | "jpeg" | "pgm" | "ppm" => Self::Still,
            "mp4" | "m4v" | "mov" | "avi" | "mkv" | "webm" | "mpg" | "mpeg" | "wmv" | "mts" | "y4m" | "h264"
            | "h265" => Self::Container,
            _ => return None,
        })
    }
}

/// An image's name without its extension, or `None` if the extension is not an image's.
pub fn image_stem(name: &Path) -> Option<PathBuf> {
    matches!(FileType::of(name), Some(FileType::Still | FileType::Tiff | FileType::Npy))
        .then(|| name.with_extension(""))
}

/// Whether the extension is that of a file that can be ingested: a video, an image or a Photron header.
pub fn is_video_file(path: &Path) -> bool {
    FileType::of(path).is_some()
}

/// Whether the file is of a type that holds either one frame or a whole video.
pub fn may_be_stack(path: &Path) -> bool {
    matches!(FileType::of(path), Some(FileType::Tiff | FileType::Npy))
}

pub fn is_tiff(path: &Path) -> bool {
    FileType::of(path) == Some(FileType::Tiff)
}
