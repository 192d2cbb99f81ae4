//! Writes a column to files that other programs read.

mod coco;
mod pictures;

use super::matching::{FrameId, Frames};
use crate::progress::Progress;
use crate::tables::slice::{self, Slice};
use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use framelake_analysis::mask::dialect::Dialect;
use framelake_formats::coco::Segmentation;
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_formats::{frame_list, movie, rle_csv};
use framelake_lake::Snapshot;
use framelake_lake::cells::{boxes, image, mask, type_name};
use pictures::Style;
use std::collections::HashSet;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq, Eq)]
pub enum Format {
    /// Masks as 0 and 255, and images as stored.
    Png,
    /// Masks as 16-bit images of instance numbers.
    LabelPng,
    /// Masks as 8-bit images of class numbers.
    ClassPng,
    Overlay,
    RleCsv(Dialect),
    /// With a dataset's file, a list of results for that.
    Coco(Segmentation, Option<PathBuf>),
}

pub struct Request<'a> {
    pub column: &'a str,
    pub videos: HashSet<String>,
    /// A table of the only frames wanted.
    pub frames: Option<&'a Path>,
    pub out: &'a Path,
    /// Pictures go in one folder, with the video in their names.
    pub flat: bool,
    pub format: Format,
}

#[derive(Default)]
pub struct Exported {
    pub frames: usize,
    /// Frames that were left out because the column is NULL there.
    pub unlabelled: usize,
}

/// The frames to export. The column is the first of `columns`, and an overlay's image the last.
struct Source<'a> {
    snapshot: &'a Snapshot,
    columns: SchemaRef,
    videos: &'a HashSet<String>,
    frames: Option<HashSet<FrameId>>,
    progress: &'a Progress,
}

/// A segment's wanted frames that have a value, each as its row and its number.
struct Rows<'a> {
    video: &'a str,
    batch: RecordBatch,
    rows: Vec<(usize, i64)>,
}

pub async fn export(snapshot: &Snapshot, request: &Request<'_>, progress: &Progress) -> Result<Exported> {
    let Request { column, ref videos, out, ref format, .. } = *request;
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
    let source = Source { snapshot, columns, videos, frames, progress };
    let pictures = |style: Style| pictures::write_files(&source, out, request.flat, style);
    match (format, movie::container(out)) {
        (Format::Png, _) => pictures(Style::Stored).await,
        (Format::LabelPng, _) => pictures(Style::Instances).await,
        (Format::ClassPng, _) => pictures(Style::Classes).await,
        (Format::Overlay, None) => pictures(Style::Overlay).await,
        (Format::Overlay, Some(container)) => pictures::write_movie(&source, out, container).await,
        (Format::RleCsv(dialect), _) => write_table(&source, out, *dialect).await,
        (Format::Coco(segmentation, dataset), _) => coco::write(source, out, *segmentation, dataset.as_deref()).await,
    }
}

async fn listed_frames(snapshot: &Snapshot, path: &Path) -> Result<HashSet<FrameId>> {
    let (listed, known) = (frame_list::read(path)?, Frames::numbered(snapshot).await?);
    let frames = listed.iter().map(|(video, frame)| known.by_number(video, *frame));
    frames.collect::<Result<_>>().with_context(|| path.display().to_string())
}

impl Source<'_> {
    async fn each(&self, mut write: impl FnMut(&Rows<'_>) -> Result<()>) -> Result<Exported> {
        let slices = Slice::list(self.snapshot, &self.columns, |video| self.videos.contains(video)).await?;
        self.progress.set_total(slices.iter().map(|slice| slice.segment.frames() as u64).sum());
        let mut exported = Exported::default();
        for slice in &slices {
            let video = &slice.segment.video;
            let is_wanted =
                |frame: i64| self.frames.as_ref().is_none_or(|frames| frames.contains(&(video.clone(), frame)));
            let wanted: Vec<(usize, i64)> = slice.frames().enumerate().filter(|&(_, frame)| is_wanted(frame)).collect();
            if !wanted.is_empty() {
                let batch = slice.read(&self.snapshot.store, &self.columns).await?;
                let (rows, unlabelled): (Vec<_>, Vec<_>) =
                    wanted.into_iter().partition(|&(row, _)| batch.column(0).is_valid(row));
                exported.frames += rows.len();
                exported.unlabelled += unlabelled.len();
                write(&Rows { video, batch, rows })?;
            }
            self.progress.advance(slice.segment.frames() as u64);
        }
        Ok(exported)
    }
}

async fn write_table(source: &Source<'_>, out: &Path, dialect: Dialect) -> Result<Exported> {
    let staged = OutputFile::create(out, OutputKind::RleCsv)?;
    let mut table = rle_csv::Writer::new(BufWriter::new(staged.file()), dialect)?;
    let write = |Rows { video, batch, rows }: &Rows<'_>| {
        rows.iter().try_for_each(|&(row, frame)| {
            table.write(video, frame, &mask::get(batch.column(0), row)?.context("no mask")?)
        })
    };
    let exported = source.each(write).await?;
    table.finish()?;
    staged.finish().map(|()| exported)
}
