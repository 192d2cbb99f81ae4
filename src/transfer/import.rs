//! Stores masks from files as a column. They are source data, and are never recomputed.

pub use super::matching::Naming;
use super::matching::{FrameId, Frames};
use crate::formats::rle_csv::{self, Row};
use crate::formats::tree::{self, relative_name};
use crate::formats::{extension, picture};
use crate::lake::cells::mask;
use crate::lake::entries::{Segment, Sidecar, Video};
use crate::lake::sidecar::Values;
use crate::lake::{Column, Draft, Entry, Snapshot, Writer, pack};
use crate::mask::dialect::Dialect;
use crate::mask::{Mask, Part};
use crate::tables::slice;
use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub enum Format {
    Png(Option<Naming>),
    RleCsv(Option<Dialect>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Column,
    /// Masks that show in place of the column's own, however often it is labelled again.
    Corrections,
}

#[derive(Default)]
pub struct Imported {
    pub frames: usize,
    pub with_instances: usize,
    /// Frames that had another mask in the column before.
    pub replaced: usize,
    /// Files and rows that were left out, each with its cause.
    pub failures: Vec<anyhow::Error>,
}

/// Where one frame's mask is. It is decoded only when its segment's turn comes.
enum Label {
    Files(Vec<PathBuf>),
    Rows(Vec<Row>),
}

/// Frames that the files do not mention keep what they have in the column.
pub async fn import(
    snapshot: Arc<Snapshot>,
    name: &str,
    path: &Path,
    format: Format,
    target: Target,
) -> Result<Imported> {
    snapshot.check_exists()?;
    slice::check_column_name(name)?;
    let before = snapshot.manifest.columns.get(name);
    let old = match (target, before) {
        (Target::Corrections, _) => {
            slice::check_masks(&snapshot, name, "a correction")?;
            snapshot.corrections(name).await?
        }
        (Target::Column, None) => &BTreeMap::new(),
        (Target::Column, Some(column)) => {
            ensure!(
                column.definition.is_none(),
                "the column '{name}' is computed by an expression: import into another, or use `framelake correct`"
            );
            snapshot.sidecars(name).await?
        }
    };
    let frames = Frames::load(&snapshot).await?;
    let mut imported = Imported::default();
    let labels = match format {
        Format::Png(naming) => find_files(path, &frames, naming, &mut imported.failures),
        Format::RleCsv(dialect) => find_rows(path, &frames, dialect, &mut imported.failures),
    };
    let labels = labels.with_context(|| path.display().to_string())?;
    ensure!(
        !labels.is_empty() || !imported.failures.is_empty(),
        "{}: it holds no masks in that format",
        path.display()
    );

    let work = async |writer: &Writer| {
        let mut sidecars = Vec::new();
        for segment in snapshot.segments().await?.values() {
            let end = (segment.video.clone(), segment.first_frame + segment.frames());
            let decoded: Vec<_> = (labels.range(segment.key()..end).collect_vec().par_iter())
                .map(|((_, frame), label)| Ok((*frame, label.decode(path, &frames.videos[&segment.video])?)))
                .collect();
            let (masks, failures): (Vec<_>, Vec<_>) = decoded.into_iter().partition_result();
            imported.failures.extend(failures);
            if !masks.is_empty() {
                sidecars.extend(store(writer, segment, old.get(&segment.key()), masks, &mut imported).await?);
            }
        }
        commit(writer, &snapshot, name, target, sidecars).await
    };
    Writer::run(&snapshot, "import", work).await?;
    Ok(imported)
}

async fn commit(
    writer: &Writer,
    started: &Arc<Snapshot>,
    name: &str,
    target: Target,
    mut sidecars: Vec<Sidecar>,
) -> Result<()> {
    if sidecars.is_empty() {
        return Ok(());
    }
    pack::gather(writer, &mut sidecars).await?;
    let before = started.manifest.columns.get(name);
    let draft = async |latest: &Snapshot| {
        ensure!(
            latest.manifest.columns.get(name) == before,
            "another run changed the column '{name}' meanwhile: import again"
        );
        ensure!(
            latest.still_fitting(started, &sidecars).await?.len() == sidecars.len(),
            "another run removed a video meanwhile: import again"
        );
        if target == Target::Corrections {
            let mut all = latest.corrections(name).await?.clone();
            all.extend(sidecars.iter().map(|sidecar| (sidecar.key(), sidecar.clone())));
            let corrections = vec![(name.into(), all.into_values().collect())];
            return Ok(Draft { change: format!("correct {name}"), corrections, ..Draft::default() });
        }
        let column = before.cloned().map_or_else(|| Column::new(&mask::data_type(), None), Ok)?;
        let columns = vec![(name.into(), column, sidecars.clone())];
        Ok(Draft { change: format!("import {name}"), columns, ..Draft::default() })
    };
    writer.commit(started.clone(), draft).await?;
    writer.tidy(&sidecars).await;
    Ok(())
}

/// Removes a column's corrections in these videos, and says how many frames had one.
pub async fn drop_corrections(snapshot: Arc<Snapshot>, name: &str, videos: &HashSet<String>) -> Result<i64> {
    let mut frames = 0;
    let draft = async |latest: &Snapshot| {
        let (dropped, kept): (Vec<_>, Vec<_>) =
            latest.corrections(name).await?.values().cloned().partition(|sidecar| videos.contains(&sidecar.video));
        frames = dropped.iter().map(|sidecar| sidecar.labelled).sum();
        let corrections = if frames > 0 { vec![(name.into(), kept)] } else { vec![] };
        Ok(Draft { change: format!("remove corrections of {name}"), corrections, ..Draft::default() })
    };
    Writer::change(&snapshot, "import", draft).await?;
    Ok(frames)
}

/// A sidecar with `new` laid over `old`, unless that changes nothing.
async fn store(
    writer: &Writer,
    segment: &Segment,
    old: Option<&Sidecar>,
    new: Vec<(i64, Mask)>,
    imported: &mut Imported,
) -> Result<Option<Sidecar>> {
    let mut masks = vec![None; segment.frames() as usize];
    if let Some(old) = old {
        let values = Values::read(writer.store(), &old.file).await?.values;
        masks = (0..values.len()).map(|row| mask::get(&values, row)).try_collect()?;
    }
    let mut changed = false;
    for (frame, mask) in new {
        let cell = &mut masks[(frame - segment.first_frame) as usize];
        imported.frames += 1;
        imported.with_instances += usize::from(mask.has_instances());
        if cell.as_ref() != Some(&mask) {
            imported.replaced += usize::from(cell.replace(mask).is_some());
            changed = true;
        }
    }
    if !changed {
        return Ok(None);
    }
    let file = writer
        .put("sidecars", ".parquet", Values::without_errors(mask::to_array(&masks)).to_bytes()?, masks.len())
        .await?;
    let labelled = masks.iter().flatten().count() as i64;
    Ok(Some(Sidecar {
        video: segment.video.clone(),
        first_frame: segment.first_frame,
        key: None,
        labelled,
        failed: 0,
        run_id: writer.run_id().into(),
        file,
    }))
}

fn find_files(
    path: &Path,
    frames: &Frames<'_>,
    naming: Option<Naming>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, Label>> {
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
    Ok(matched.into_iter().into_group_map().into_iter().map(|(frame, files)| (frame, Label::Files(files))).collect())
}

fn find_rows(
    path: &Path,
    frames: &Frames<'_>,
    dialect: Option<Dialect>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, Label>> {
    let table = rle_csv::read(&std::fs::read_to_string(path)?, dialect)?;
    let (mut matched, mut unmatched) = (BTreeMap::<FrameId, Vec<Row>>::new(), Vec::new());
    for row in table.rows {
        match row.frame.map_or_else(|| frames.by_source(&row.name), |frame| frames.by_number(&row.name, frame)) {
            Ok(frame) => matched.entry(frame).or_default().push(row),
            Err(error) => unmatched.push((error.to_string(), row.line)),
        }
    }
    let causes = unmatched.into_iter().unique_by(|(cause, _)| cause.clone());
    failures.extend(causes.map(|(cause, line)| anyhow!("{}: line {line}: {cause}", path.display())));
    if !table.numbers_instances
        && matched.values().any(|rows| rows.iter().filter(|row| !row.text.is_empty()).count() > 1)
    {
        for (number, row) in matched.values_mut().flat_map(|rows| (1..).zip(rows)) {
            row.instance = Some(number);
        }
    }
    Ok(matched.into_iter().map(|(frame, rows)| (frame, Label::Rows(rows))).collect())
}

impl Label {
    fn decode(&self, table: &Path, video: &Video) -> Result<Mask> {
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
            Self::Files(files) => {
                let read = || {
                    ensure!(files.len() == 1, "it is for the same frame as {}", files[1].display());
                    let mask = picture::decode_mask(&std::fs::read(&files[0])?)?;
                    check_size(mask.width, mask.height).map(|()| mask)
                };
                read().with_context(|| files[0].display().to_string())
            }
            Self::Rows(rows) => {
                let mut parts = BTreeMap::<Option<i32>, Vec<_>>::new();
                for row in rows {
                    let runs = check_size(row.width.unwrap_or(width), row.height.unwrap_or(height))
                        .and_then(|()| row.dialect.decode(&row.text, width, height));
                    parts
                        .entry(row.instance)
                        .or_default()
                        .extend(runs.with_context(|| format!("{}: line {}", table.display(), row.line))?.iter());
                }
                let parts = parts.into_iter().map(|(instance, runs)| Part {
                    class: None,
                    instance,
                    runs: runs.into_iter().collect(),
                });
                Ok(Mask::of_parts(width, height, parts))
            }
        }
    }
}
