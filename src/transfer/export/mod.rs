//! Exports a column of masks, boxes or images to files that other programs read.

mod coco;
mod pictures;
mod rle;
mod source;

pub use source::Exported;

use super::matching::{FrameId, FrameIndex};
use crate::progress::Progress;
use crate::tables::slice;
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::dialect::Dialect;
use framelake_formats::coco::Segmentation;
use framelake_formats::{frame_list, movie};
use framelake_lake::Snapshot;
use framelake_lake::cells::{boxes, image, mask, type_name};
use pictures::PictureStyle;
use source::FrameSource;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The file format of an export.
#[derive(Clone, PartialEq, Eq)]
pub enum Format {
    /// Masks as 0 and 255, and images as stored.
    Png,
    /// Masks as 16-bit images of instance numbers.
    LabelPng,
    /// Masks as 8-bit images of class numbers.
    ClassPng,
    /// Frames with their labels drawn on them, as PNG files or as one video file.
    Overlay,
    /// A CSV table of run-length encoded masks.
    RleCsv(Dialect),
    /// A COCO dataset or, given an existing dataset's file, a list of results for that dataset.
    Coco(Segmentation, Option<PathBuf>),
}

/// What to export, and where to.
pub struct ExportOptions<'a> {
    pub column: &'a str,
    pub videos: HashSet<String>,
    /// A table of the only frames wanted.
    pub frames: Option<&'a Path>,
    pub out: &'a Path,
    /// Whether all pictures go in one folder, with the video in their names.
    pub flat: bool,
    pub format: Format,
}

/// Checks that the format suits the column's type, and writes the files.
pub async fn export(snapshot: &Snapshot, request: &ExportOptions<'_>, progress: &Progress) -> Result<Exported> {
    let ExportOptions { column, ref videos, out, ref format, .. } = *request;
    let is_image = [slice::IMAGE, slice::BACKGROUND].contains(&column);
    let data_type = if is_image { image::data_type() } else { snapshot.column(column)?.data_type()? };
    let (takes, noun) = match format {
        Format::Png => (vec![image::data_type()], "masks or images"),
        Format::Overlay => (vec![image::data_type(), boxes::data_type()], "masks, boxes or images"),
        Format::Coco(..) => (vec![boxes::data_type()], "masks or boxes"),
        Format::LabelPng | Format::ClassPng | Format::RleCsv(_) => (vec![], "masks"),
    };
    ensure!(
        data_type == mask::data_type() || takes.contains(&data_type),
        "that format takes {noun}, but '{column}' holds {}. For other values, use `framelake sql --output`",
        type_name(&data_type)
    );
    let needs_image = *format == Format::Overlay && data_type != image::data_type();
    let names = [column].into_iter().chain(needs_image.then_some(slice::IMAGE));
    let columns = slice::project(&*slice::schema(&snapshot.manifest)?, names)?;
    let frames = match request.frames {
        Some(path) => Some(listed_frames(snapshot, path).await?),
        None => None,
    };
    let source = FrameSource { snapshot, columns, videos, frames, progress };
    let pictures = |style: PictureStyle| pictures::write_files(&source, out, request.flat, style);
    match (format, movie::container(out)) {
        (Format::Png, _) => pictures(PictureStyle::Stored).await,
        (Format::LabelPng, _) => pictures(PictureStyle::Instances).await,
        (Format::ClassPng, _) => pictures(PictureStyle::Classes).await,
        (Format::Overlay, None) => pictures(PictureStyle::Overlay).await,
        (Format::Overlay, Some(container)) => pictures::write_movie(&source, out, container).await,
        (Format::RleCsv(dialect), _) => rle::write_table(&source, out, *dialect).await,
        (Format::Coco(segmentation, dataset), _) => coco::write(source, out, *segmentation, dataset.as_deref()).await,
    }
}

/// The frames that the table at `path` lists. A frame that the lake lacks is an error.
async fn listed_frames(snapshot: &Snapshot, path: &Path) -> Result<HashSet<FrameId>> {
    let listed = frame_list::read(path)?;
    let known = FrameIndex::numbered(snapshot).await?;
    let frames = listed.iter().map(|(video, frame)| known.by_number(video, *frame));
    frames.collect::<Result<_>>().with_context(|| path.display().to_string())
}
