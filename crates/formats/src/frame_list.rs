//! A table that names frames.

use super::table::Table;
use super::table::headings::{self, FRAME};
use anyhow::{Context, Result};
use std::path::Path;

pub fn read(path: &Path) -> Result<Vec<(String, i64)>> {
    let read = || {
        let videos = &headings::video(&[], &[])[..];
        let table = Table::read(path, &[videos, FRAME])?.context("it needs the columns video and frame")?;
        table.headings.check_single(&[videos, FRAME])?;
        table.records(|record| {
            let video = record.cell(videos).context("it names no video")?;
            Ok((video.into(), record.whole_number(FRAME)?.context("it names no frame")?))
        })
    };
    read().with_context(|| path.display().to_string())
}
