//! Exports frames, masks and overlays as PNG files or as a video file.

use super::source::{Exported, FrameSource, SegmentRows};
use crate::transfer::matching::FLAT_SEPARATOR;
use anyhow::{Context, Result, bail, ensure};
use arrow::array::RecordBatch;
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_analysis::image::Image;
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_formats::overlay::Overlay;
use framelake_formats::{movie, picture};
use framelake_lake::cells::{boxes, image, mask};
use itertools::Itertools;
use rayon::prelude::*;
use std::path::{Component, Path};

/// What a PNG file shows.
#[derive(Clone, Copy)]
pub enum PictureStyle {
    /// An image with its stored values, or a mask as 0 and 255.
    Stored,
    /// A mask's instance numbers.
    Instances,
    /// A mask's class numbers.
    Classes,
    /// The frame with its mask or boxes drawn on it.
    Overlay,
}

/// Writes `<out>/<video>/<frame>.png` for each frame. With `flat`, the video is part of the file's name instead.
pub async fn write_files(source: &FrameSource<'_>, out: &Path, flat: bool, style: PictureStyle) -> Result<Exported> {
    let write = |SegmentRows { video, batch, rows }: &SegmentRows<'_>| {
        rows.par_iter().try_for_each(|&(row, frame)| {
            let name = folder_of(video)?.join(format!("{frame:06}.png"));
            let path = out.join(if flat { name.to_string_lossy().replace('/', FLAT_SEPARATOR).into() } else { name });
            let png = encode(batch, row, style).with_context(|| format!("cannot write {}", path.display()))?;
            OutputFile::create(&path, OutputKind::Picture)?.finish_with(&png)
        })
    };
    source.for_each_segment(write).await
}

/// Writes one video's overlays as a video file. A frame with no label is left out, since it would pass for one with an
/// empty label.
pub async fn write_movie(source: &FrameSource<'_>, out: &Path, container: &str) -> Result<Exported> {
    let Ok(name) = source.videos.iter().exactly_one() else {
        bail!("a video file shows one video, but there are {}: pick one with --where", source.videos.len());
    };
    let video = &source.snapshot.videos().await?[name];
    let staged = OutputFile::create(out, OutputKind::Movie)?;
    let write = async {
        let mut encoder = movie::Encoder::start(staged.path(), container, video.width, video.height)?;
        let write = |rows: &SegmentRows<'_>| {
            rows.rows.iter().try_for_each(|&(row, _)| encoder.write(&overlay(&rows.batch, row)?))
        };
        let exported = source.for_each_segment(write).await?;
        ensure!(exported.frames > 0, "no frame of '{name}' has a label");
        encoder.finish().map(|()| exported)
    };
    let exported = write.await.with_context(|| format!("cannot write {}", out.display()))?;
    staged.finish().map(|()| exported)
}

/// A video's name as a relative path. Ingest gives no name that leaves the folder, but a lake can come from anywhere.
fn folder_of(video: &str) -> Result<&Path> {
    let folder = Path::new(video);
    ensure!(
        folder.components().all(|part| matches!(part, Component::Normal(_))),
        "the video '{video}' would be written outside the output folder"
    );
    Ok(folder)
}

/// Draws a row's label, which is the batch's first column, on its image, which is the last.
fn overlay(batch: &RecordBatch, row: usize) -> Result<Image> {
    let labels = batch.column(0);
    let images = batch.column(batch.num_columns() - 1);
    let mut overlay = Overlay::new(&image::get(images, row)?.context("no image")?)?;
    if *labels.data_type() == mask::data_type() {
        overlay.mask(&mask::get(labels, row)?.context("no mask")?)?;
    } else if *labels.data_type() == boxes::data_type() {
        let boxes = boxes::get(labels, row)?.context("no boxes")?;
        boxes
            .iter()
            .rev()
            .filter(|found| found.confidence() >= DEFAULT_MIN_SCORE)
            .try_for_each(|found| overlay.detection(found))?;
    }
    Ok(overlay.into_image())
}

/// One row as the bytes of a PNG file.
fn encode(batch: &RecordBatch, row: usize, style: PictureStyle) -> Result<Vec<u8>> {
    let values = batch.column(0);
    let mask = || mask::get(values, row)?.context("no mask");
    match style {
        PictureStyle::Overlay => picture::encode(&overlay(batch, row)?),
        PictureStyle::Instances => picture::encode(&picture::label_image(&mask()?)?),
        PictureStyle::Classes => picture::encode(&picture::class_image(&mask()?)?),
        PictureStyle::Stored if *values.data_type() == mask::data_type() => picture::encode_mask(&mask()?),
        PictureStyle::Stored => picture::encode(&image::get(values, row)?.context("no image")?),
    }
}
