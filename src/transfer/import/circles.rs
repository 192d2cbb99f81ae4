//! Circles from tables in millimetres. They are stored in pixels, so a later calibration does not move them.

use super::Label;
use crate::transfer::matching::{FrameId, Frames, by_frame};
use anyhow::{Context, Result, anyhow, bail, ensure};
use framelake_analysis::mask::circles::Circle;
use framelake_formats::circle_csv::{self, Row, Scale};
use framelake_formats::read_text;
use framelake_formats::{extension, tree};
use framelake_lake::entries::Video;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Circles(Vec<Circle>);

/// How the old analysis differed from the lake.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// Its scale, if that was not the videos' own.
    pub mm_per_px: Option<f64>,
    /// Its number for frame 0.
    pub first_frame: i64,
}

/// Reads a table, or all below a folder. One with no column of videos is about the video that has its name.
///
/// A wrong scale or numbering misplaces every circle, and only some leave the video. So one of those refuses all.
pub fn find(
    path: &Path,
    frames: &Frames<'_>,
    conventions: Conventions,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, Circles>> {
    let (root, files): (&Path, Vec<PathBuf>) = if path.is_dir() {
        (path, tree::files(path).filter_ok(|file| extension(file) == "csv").try_collect()?)
    } else {
        (path.parent().unwrap_or(path), vec![path.into()])
    };
    let mut found = BTreeMap::new();
    for file in files {
        let mut read = || {
            let own_name = tree::relative_name(root, &file.with_extension(""));
            let frame_of = |row: &Row| {
                let name = row.video.as_ref().unwrap_or(&own_name);
                let hint = if row.video.is_some() { "" } else { "the table has no column called video or shot, and " };
                let video = frames.video(name).map_err(|error| anyhow!("{hint}{error}"));
                (row.line, video.map(|video| (video.video.clone(), row.frame.saturating_sub(conventions.first_frame))))
            };
            let rows = circle_csv::read(&read_text(&file)?)?;
            for ((video, frame), rows) in by_frame(&file, rows, frame_of, failures) {
                frames.by_number(&video, frame).map_err(|error| {
                    anyhow!("line {}: {error}. If the table does not count from 0, pass --first-frame", rows[0].line)
                })?;
                let circles = in_pixels(&rows, &frames.videos[&video], conventions.mm_per_px)?;
                let is_new = found.insert((video.clone(), frame), circles).is_none();
                ensure!(is_new, "another file also has frame {frame} of '{video}'");
            }
            anyhow::Ok(())
        };
        read().with_context(|| file.display().to_string())?;
    }
    Ok(found)
}

fn in_pixels(rows: &[Row], video: &Video, mm_per_px: Option<f64>) -> Result<Circles> {
    let mm_per_px = mm_per_px.or(video.mm_per_px).with_context(|| {
        format!("the video '{}' has no scale: give it one with `framelake set`, or pass --mm-per-px", video.video)
    })?;
    if let Some(row) = rows.iter().filter(|row| row.id.is_some()).duplicates_by(|row| row.id).next() {
        bail!("line {}: its id is in this frame of '{}' already. Does the table mix videos?", row.line, video.video);
    }
    let scale = Scale { mm_per_px, width: video.width as u32, height: video.height as u32 };
    let circles = rows.iter().map(|row| row.circle(scale).with_context(|| format!("line {}", row.line)));
    circles.flatten_ok().try_collect().map(Circles)
}

impl Label for Circles {
    type Cell = Vec<Circle>;

    fn decode(&self, _: &Video) -> Result<Vec<Circle>> {
        Ok(self.0.clone())
    }
}
