//! Imports circles, one for each fragment, from an earlier analysis's tables in millimetres. They are stored in pixels,
//! so a later calibration does not move them.

use super::label::Label;
use crate::transfer::matching::{FrameId, FrameIndex, by_frame};
use anyhow::{Context, Result, anyhow, bail, ensure};
use framelake_analysis::image::encoding;
use framelake_analysis::mask::circle_fit::better_factor;
use framelake_analysis::mask::circles::Circle;
use framelake_formats::circle_csv::{self, Row, Scale};
use framelake_formats::{extension, tree};
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, pixels};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The check of the scale looks at this many frames of each video, and at this many of their largest circles.
const CHECKED_FRAMES: usize = 12;
const CHECKED_CIRCLES: usize = 100;

/// One frame's circles, in pixels.
pub struct Circles(Vec<Circle>);

/// How the analysis that wrote the tables differed from the lake.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// The scale that the tables were measured with, if that was not the videos' own.
    pub mm_per_px: Option<f64>,
    /// The tables' number for frame 0.
    pub first_frame: i64,
}

/// Reads a table, or all tables below a folder. A table with no column of videos is about the video of its name.
///
/// A wrong scale or numbering misplaces every circle, though only some leave the video, so one that does is an error.
pub fn find(
    path: &Path,
    frames: &FrameIndex<'_>,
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
            let rows = circle_csv::read(&file)?;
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

/// Refuses circles that were measured at another scale than their video has, which shows in a few of its frames.
pub async fn check_scale(snapshot: &Snapshot, found: &BTreeMap<FrameId, Circles>) -> Result<()> {
    let mut reader = pixels::FrameReader::new(snapshot);
    for (name, frames) in found.iter().into_group_map_by(|((video, _), _)| video).into_iter().sorted_by_key(|own| own.0)
    {
        // Neighbouring frames are stored in one file, so checking consecutive ones reads few files.
        let count = |frames: &&[(&FrameId, &Circles)]| frames.iter().map(|(_, circles)| circles.0.len()).sum::<usize>();
        let fullest = frames.chunks(CHECKED_FRAMES).max_by_key(count).unwrap_or_default();
        let mut images = Vec::new();
        for ((_, frame), _) in fullest {
            let (shape, data) = reader.frame(name, *frame).await?;
            images.push(encoding::decode(shape, &data)?);
        }
        let circles = images
            .iter()
            .zip(fullest)
            .flat_map(|(image, (_, circles))| circles.0.iter().map(move |circle| (image, *circle)));
        let largest =
            circles.sorted_by(|a, b| b.1.diameter.total_cmp(&a.1.diameter)).take(CHECKED_CIRCLES).collect_vec();
        if let Some((factor, scale)) = better_factor(&largest).zip(snapshot.video(name).await?.mm_per_px) {
            bail!(
                "at the scale of '{name}', {scale} mm a pixel, its circles lie on nothing, but at about {:.4} they lie on objects: pass the scale that they were measured with as --mm-per-px",
                scale / factor
            );
        }
    }
    Ok(())
}

/// Converts one frame's rows to pixels, with `mm_per_px` or else the video's scale.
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
