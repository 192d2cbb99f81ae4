//! Writes a column to files that other programs read.

use super::Staged;
use crate::formats::{movie, picture, rle_csv};
use crate::lake::Snapshot;
use crate::lake::cells::{image, mask, type_name};
use crate::mask::dialect::Dialect;
use crate::tables::slice::{self, Slice};
use anyhow::{Context, Result, bail, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use indicatif::ProgressBar;
use rayon::prelude::*;
use std::collections::HashSet;
use std::io::BufWriter;
use std::path::{Component, Path};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Masks as 0 and 255, and images as stored.
    Png,
    /// Masks as 16-bit images of instance numbers.
    LabelPng,
    Overlay,
    RleCsv(Dialect),
}

pub struct Exported {
    pub frames: usize,
    /// Frames that were left out because the column is NULL there.
    pub unlabelled: usize,
}

pub async fn export(
    snapshot: &Snapshot,
    column: &str,
    videos: &HashSet<String>,
    out: &Path,
    format: Format,
    progress: &ProgressBar,
) -> Result<Exported> {
    let data_type = if [slice::IMAGE, slice::BACKGROUND].contains(&column) {
        image::data_type()
    } else {
        snapshot.column(column)?.data_type()?
    };
    let is_image = data_type == image::data_type();
    if data_type != mask::data_type() && !(is_image && format == Format::Png) {
        bail!(
            "that format takes masks, but '{column}' holds {}. For other values, use `framelake sql --output`",
            type_name(&data_type)
        );
    }
    let names = [column].into_iter().chain((format == Format::Overlay).then_some(slice::IMAGE));
    let columns = slice::project(&*slice::schema(&snapshot.manifest)?, names)?;
    let slices = Slice::list(snapshot, &columns, |video| videos.contains(video)).await?;
    progress.set_length(slices.iter().map(|slice| slice.segment.frames() as u64).sum());

    if let Some(container) = movie::container(out).filter(|_| format == Format::Overlay) {
        ensure!(
            videos.len() == 1,
            "a video file shows one video, but there are {}: pick one with --where",
            videos.len()
        );
        let written = write_movie(snapshot, &slices, &columns, Staged::create(out)?, container, progress).await;
        return written.with_context(|| format!("cannot write {}", out.display()));
    }
    let dialect = if let Format::RleCsv(dialect) = format { Some(dialect) } else { None };
    let staged = dialect.map(|_| Staged::create(out)).transpose()?;
    let mut table = staged
        .as_ref()
        .zip(dialect)
        .map(|(staged, dialect)| rle_csv::Writer::new(BufWriter::new(staged.file()), dialect))
        .transpose()?;
    let mut exported = Exported { frames: 0, unlabelled: 0 };
    for slice in &slices {
        let batch = slice.read(&snapshot.store, &columns).await?;
        let values = batch.column(0);
        let rows: Vec<(usize, i64)> = slice.frames().enumerate().filter(|&(row, _)| values.is_valid(row)).collect();
        match &mut table {
            Some(table) => rows.iter().try_for_each(|&(row, frame)| {
                table.write(&slice.segment.video, frame, &mask::get(values, row)?.context("no mask")?)
            })?,
            None => rows.par_iter().try_for_each(|&(row, frame)| {
                let path = out.join(folder_of(&slice.segment.video)?).join(format!("{frame:06}.png"));
                write_png(&batch, row, format, is_image, &path)
                    .with_context(|| format!("cannot write {}", path.display()))
            })?,
        }
        exported.frames += rows.len();
        exported.unlabelled += values.null_count();
        progress.inc(values.len() as u64);
    }
    table.map(rle_csv::Writer::finish).transpose()?;
    staged.map(Staged::finish).transpose()?;
    Ok(exported)
}

/// A frame with no mask is left out, since it would pass for one with an empty mask.
async fn write_movie(
    snapshot: &Snapshot,
    slices: &[Slice],
    columns: &SchemaRef,
    staged: Staged,
    container: &str,
    progress: &ProgressBar,
) -> Result<Exported> {
    let video = &snapshot.videos().await?[&slices[0].segment.video];
    let mut encoder = movie::Encoder::start(staged.path(), container, video.width, video.height)?;
    let mut exported = Exported { frames: 0, unlabelled: 0 };
    for slice in slices {
        let batch = slice.read(&snapshot.store, columns).await?;
        for row in 0..batch.num_rows() {
            match mask::get(batch.column(0), row)? {
                Some(mask) => {
                    encoder
                        .write(&picture::overlay(&image::get(batch.column(1), row)?.context("no image")?, &mask)?)?;
                    exported.frames += 1;
                }
                None => exported.unlabelled += 1,
            }
            progress.inc(1);
        }
    }
    ensure!(exported.frames > 0, "no frame of '{}' has a mask", video.video);
    encoder.finish()?;
    staged.finish().map(|()| exported)
}

/// Ingest gives no other names, but a lake can come from anywhere.
fn folder_of(video: &str) -> Result<&Path> {
    let folder = Path::new(video);
    ensure!(
        folder.components().all(|part| matches!(part, Component::Normal(_))),
        "the video '{video}' would be written outside the output folder"
    );
    Ok(folder)
}

fn write_png(batch: &RecordBatch, row: usize, format: Format, is_image: bool, path: &Path) -> Result<()> {
    let frame = |column| image::get(batch.column(column), row)?.context("no image");
    let mask = || mask::get(batch.column(0), row)?.context("no mask");
    let file = match format {
        _ if is_image => picture::encode(&frame(0)?),
        Format::Overlay => picture::encode(&picture::overlay(&frame(1)?, &mask()?)?),
        Format::LabelPng => picture::encode(&picture::label_image(&mask()?)?),
        _ => picture::encode_mask(&mask()?),
    }?;
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(std::fs::write(path, file)?)
}
