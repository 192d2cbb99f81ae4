//! A CSV table that names frames.

use super::headed::Table;
use super::spreadsheet::unguard;
use anyhow::{Context, Result};
use std::path::Path;

const VIDEO: &[&str] = &["video"];
const FRAME: &[&str] = &["frame"];

pub fn read(path: &Path) -> Result<Vec<(String, i64)>> {
    let read = || {
        let text = super::read_text(path)?;
        let table = Table::find(&text, &[VIDEO, FRAME]).context("it needs the columns video and frame")?;
        table.headings.check_single(&[VIDEO, FRAME])?;
        table.rows(|headings, record, _| {
            let video = headings.cell(record, VIDEO).context("it names no video")?;
            Ok((unguard(video).into(), headings.whole_number(record, FRAME)?.context("it names no frame")?))
        })
    };
    read().with_context(|| path.display().to_string())
}
