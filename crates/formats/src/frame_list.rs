//! Reads a table in which a user lists frames, by video and frame number.

use super::table;
use super::table::headings::{self, FRAME};
use anyhow::{Context, Result};
use std::path::Path;

/// The video and frame number of each row of a CSV or xlsx file.
pub fn read(path: &Path) -> Result<Vec<(String, i64)>> {
    let read = || {
        let videos = &headings::video(&[], &[])[..];
        let table = table::open(path, &[videos, FRAME])?.context("it needs the columns video and frame")?;
        table.headings.check_single(&[videos, FRAME])?;
        table.records(|record| {
            let video = record.cell(videos).context("it names no video")?;
            Ok((video.into(), record.whole_number(FRAME)?.context("it names no frame")?))
        })
    };
    read().with_context(|| path.display().to_string())
}
