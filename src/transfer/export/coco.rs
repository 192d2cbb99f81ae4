//! Exports boxes or masks as a COCO dataset, or as a list of results for an existing one.

use super::source::{Exported, FrameSource, SegmentRows};
use crate::transfer::matching::{FrameId, FrameIndex};
use anyhow::{Context, Result, ensure};
use framelake_analysis::messages::listing;
use framelake_formats::coco::{Dataset, Id, Segmentation, Writer};
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_lake::cells::{boxes, mask};
use itertools::Itertools;
use std::collections::HashMap;
use std::io::BufWriter;
use std::path::Path;

/// Writes the labels of `source` to `out`, with masks in the given `form`. With `dataset`, only that file's images are
/// exported, under its ids, and each of them must have a label.
pub async fn write(
    mut source: FrameSource<'_>,
    out: &Path,
    form: Segmentation,
    dataset: Option<&Path>,
) -> Result<Exported> {
    let videos = source.snapshot.videos().await?;
    let staged = OutputFile::create(out, if dataset.is_some() { OutputKind::CocoResults } else { OutputKind::Coco })?;
    let mut ids = HashMap::<FrameId, Id>::new();
    let mut file = None;
    if let Some(path) = dataset {
        let Dataset { pictures, .. } = &*file.insert(Dataset::read(path)?);
        let frames = FrameIndex::load(source.snapshot).await?;
        let matches = frames.of_files(&pictures.iter().map(|picture| picture.file_name.as_str()).collect_vec(), None);
        let pairs = |matches: Vec<Result<FrameId>>| {
            matches.into_iter().zip(pictures).map(|(frame, picture)| Ok((frame?, picture.id.clone()))).collect()
        };
        ids = matches.and_then(pairs).with_context(|| path.display().to_string())?;
        source.frames = Some(ids.keys().cloned().collect());
    }
    let mut writer = Writer::new(BufWriter::new(staged.file()), form, file.as_ref())?;
    let write = |SegmentRows { video, batch, rows }: &SegmentRows<'_>| {
        let values = batch.column(0);
        let [width, height] = [videos[*video].width, videos[*video].height].map(|side| side as u32);
        rows.iter().try_for_each(|&(row, frame)| {
            let id = ids.get(&(video.to_string(), frame)).cloned();
            let id = id.unwrap_or_else(|| writer.image(video, frame, width, height));
            if *values.data_type() == mask::data_type() {
                writer.mask(&id, &mask::get(values, row)?.context("no mask")?)
            } else {
                writer.boxes(&id, &boxes::get(values, row)?.context("no boxes")?)
            }
        })
    };
    let exported = source.for_each_segment(write).await?;
    ensure!(
        exported.frames >= ids.len(),
        "{} of the dataset's images have no label here, and a list of results would show them as empty",
        ids.len() - exported.frames
    );
    let left_out = writer.finish()?;
    if !left_out.is_empty() {
        tracing::warn!("the dataset lacks these classes, so their boxes are left out: {}", listing(&left_out));
    }
    staged.finish().map(|()| exported)
}
