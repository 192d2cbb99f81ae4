//! Masks from PNG files and run-length tables.

use super::Label;
use crate::formats::classes::Classes;
use crate::formats::rle_csv::{self, Row};
use crate::formats::tree::{self, relative_name};
use crate::formats::{extension, picture};
use crate::lake::entries::Video;
use crate::mask::dialect::Dialect;
use crate::mask::{Mask, Part};
use crate::transfer::matching::{FrameId, Frames, Naming, by_frame};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub enum Masks {
    /// With the highest class, if their values are classes.
    Files(Vec<PathBuf>, Option<i32>),
    Rows(Arc<Path>, Vec<Row>),
}

pub fn find_files(
    path: &Path,
    frames: &Frames<'_>,
    naming: Option<Naming>,
    classes: Option<&Classes>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, Masks>> {
    let root = if path.metadata()?.is_dir() { path } else { path.parent().unwrap_or(path) };
    let files: Vec<PathBuf> = tree::files(path).filter_ok(|file| extension(file) == "png").try_collect()?;
    let mut matched = Vec::new();
    for (_, files) in files.into_iter().into_group_map_by(|file| file.parent().map(Path::to_owned)).into_iter().sorted()
    {
        let names = files.iter().map(|file| relative_name(root, &file.with_extension(""))).collect_vec();
        for (file, frame) in files.into_iter().zip(frames.in_folder(&names, naming)?) {
            match frame {
                Ok(frame) => matched.push((frame, file)),
                Err(error) => failures.push(error.context(file.display().to_string())),
            }
        }
    }
    Ok(matched
        .into_iter()
        .into_group_map()
        .into_iter()
        .map(|(frame, files)| (frame, Masks::Files(files, classes.map(Classes::highest))))
        .collect())
}

pub fn find_rows(
    path: &Path,
    frames: &Frames<'_>,
    dialect: Option<Dialect>,
    classes: Option<&Classes>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, Masks>> {
    let table = rle_csv::read(&std::fs::read_to_string(path)?, dialect, classes)?;
    let frame_of = |row: &Row| {
        (row.line, row.frame.map_or_else(|| frames.by_source(&row.name), |frame| frames.by_number(&row.name, frame)))
    };
    let mut matched = by_frame(path, table.rows, frame_of, failures);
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
    Ok(matched.into_iter().map(|(frame, rows)| (frame, Masks::Rows(table.clone(), rows))).collect())
}

impl Label for Masks {
    type Cell = Mask;

    fn decode(&self, video: &Video) -> Result<Mask> {
        let (width, height) = (video.width as u32, video.height as u32);
        let check_size = |w: u32, h: u32| {
            ensure!(
                (w, h) == (width, height),
                "the mask is {w}x{h}, but the frames of '{}' are {width}x{height}",
                video.video
            );
            Ok(())
        };
        match self {
            Self::Files(files, highest_class) => {
                let read = || {
                    ensure!(files.len() == 1, "it is for the same frame as {}", files[1].display());
                    let mask = picture::decode_mask(&std::fs::read(&files[0])?, *highest_class)?;
                    check_size(mask.width, mask.height).map(|()| mask)
                };
                read().with_context(|| files[0].display().to_string())
            }
            Self::Rows(table, rows) => {
                let mut parts = BTreeMap::<_, Vec<_>>::new();
                for row in rows {
                    let runs = check_size(row.width.unwrap_or(width), row.height.unwrap_or(height))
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
