//! Imports masks from PNG files and from tables of run-length text.

use super::label::Label;
use crate::transfer::matching::FLAT_SEPARATOR;
use crate::transfer::matching::{FrameId, FrameIndex, Naming, by_frame};
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::mask::{Mask, Part};
use framelake_analysis::messages::listing;
use framelake_formats::classes::Classes;
use framelake_formats::extension;
use framelake_formats::rle_csv::{self, Row};
use framelake_formats::tree::{self, relative_name};
use framelake_formats::{mask_png, video};
use framelake_lake::entries::Video;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where one frame's mask is, before it is decoded.
pub enum MaskSource {
    /// The PNG files that match the frame, and what their values mean. More than one file is an error.
    Files(Vec<PathBuf>, mask_png::Values),
    /// A table's path and its rows for the frame, each of which is a part of the mask.
    Rows(Arc<Path>, Vec<Row>),
}

/// Matches the PNG files at or below `path` to frames. A file that matches none is added to `failures`.
pub fn find_files(
    path: &Path,
    frames: &FrameIndex<'_>,
    naming: Option<Naming>,
    values: mask_png::Values,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, MaskSource>> {
    let root = if path.metadata()?.is_dir() { path } else { path.parent().unwrap_or(path) };
    let all: Vec<PathBuf> = tree::files(path).try_collect()?;
    let (files, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|file| extension(file) == "png");
    let tiffs = others.iter().filter(|file| video::is_tiff(file)).map(|file| file.display()).collect_vec();
    if !tiffs.is_empty() {
        tracing::warn!("only PNG files are read, and not {}", listing(tiffs));
    }
    // A folder that has a video's name holds that video's masks.
    let is_a_video =
        |name: &&OsStr| name.to_str().is_some_and(|name| frames.videos.get(name).is_some_and(|video| video.frames > 1));
    let own = Path::new(root.file_name().filter(is_a_video).unwrap_or_default());
    let name = |file: &PathBuf| {
        let name = relative_name(root, &file.with_extension(""));
        if name.contains('/') || name.contains(FLAT_SEPARATOR) {
            name
        } else {
            own.join(name).to_string_lossy().into_owned()
        }
    };
    let frames = frames.of_paths(files.iter().map(name), naming)?;
    let mut matched = Vec::new();
    for (file, frame) in files.into_iter().zip(frames) {
        match frame {
            Ok(frame) => matched.push((frame, file)),
            Err(error) => failures.push(error.context(file.display().to_string())),
        }
    }
    Ok(matched
        .into_iter()
        .into_group_map()
        .into_iter()
        .map(|(frame, files)| (frame, MaskSource::Files(files, values)))
        .collect())
}

/// Matches a table's rows to frames. If the table numbers no instances but repeats a class in a frame, each row becomes
/// an instance.
pub fn find_rows(
    path: &Path,
    frames: &FrameIndex<'_>,
    dialect: Option<Dialect>,
    classes: Option<&Classes>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, MaskSource>> {
    let table = rle_csv::read(path, dialect, classes)?;
    frames.check_counted_from_zero(table.rows.iter().filter_map(|row| Some((row.name.as_str(), row.frame?))))?;
    let frame_of = |row: &Row| {
        (row.line, row.frame.map_or_else(|| frames.by_source(&row.name), |frame| frames.by_number(&row.name, frame)))
    };
    let mut matched = by_frame(path, table.rows, frame_of, failures);
    // A row that stands twice is no second instance.
    for rows in matched.values_mut() {
        *rows = std::mem::take(rows).into_iter().unique_by(|row| (row.class, row.instance, row.text.clone())).collect();
    }
    if !table.numbers_instances
        && matched
            .values()
            .any(|rows| !rows.iter().filter(|row| !row.text.is_empty()).map(|row| row.class).all_unique())
    {
        for (number, row) in matched.values_mut().flat_map(|rows| (1..).zip(rows)) {
            row.instance = Some(number);
        }
    }
    let table = Arc::<Path>::from(path);
    Ok(matched.into_iter().map(|(frame, rows)| (frame, MaskSource::Rows(table.clone(), rows))).collect())
}

/// Refuses a mask whose size is not that of the video's frames.
pub(super) fn check_size(width: u32, height: u32, video: &Video) -> Result<()> {
    ensure!(
        (width, height) == (video.width as u32, video.height as u32),
        "the mask is {width}x{height}, but the frames of '{}' are {}x{}",
        video.video,
        video.width,
        video.height
    );
    Ok(())
}

impl Label for MaskSource {
    type Cell = Mask;

    fn decode(&self, video: &Video) -> Result<Mask> {
        let width = video.width as u32;
        let height = video.height as u32;
        match self {
            Self::Files(files, values) => {
                let read = || {
                    ensure!(files.len() == 1, "it is for the same frame as {}", files[1].display());
                    let mask = mask_png::decode(&std::fs::read(&files[0])?, *values)?;
                    check_size(mask.width, mask.height, video).map(|()| mask)
                };
                read().with_context(|| files[0].display().to_string())
            }
            Self::Rows(table, rows) => {
                let mut parts = BTreeMap::<_, Vec<_>>::new();
                for row in rows {
                    let runs = check_size(row.width.unwrap_or(width), row.height.unwrap_or(height), video)
                        .and_then(|()| row.dialect.decode(&row.text, width, height));
                    parts
                        .entry((row.class, row.instance))
                        .or_default()
                        .extend(runs.with_context(|| format!("{}: line {}", table.display(), row.line))?.iter());
                }
                let parts = parts.into_iter().map(|((class, instance), runs)| Part {
                    class,
                    instance,
                    runs: runs.into_iter().collect(),
                });
                Ok(Mask::of_parts(width, height, parts))
            }
        }
    }
}
