//! Parses a CSV file into a table's rows, and detects its separator.

use super::headings::{MAX_HEADER_SEARCH_ROWS, RequiredHeadings, find_header};
use super::reader::TableReader;
use super::row::RawRow;
use crate::spreadsheet::{could_be_split, unguard};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::io::Cursor;
use std::rc::Rc;

/// A sentinel record that is appended to the text. A quote that is never closed swallows it, and so is noticed.
const END_SENTINEL: &str = "\0";

/// Opens the table in `text`, with the separator that gives the most headings. Returns `None` if no row has the
/// required headings.
pub fn read(text: &str, required: RequiredHeadings) -> Result<Option<TableReader>> {
    let text = format!("{}\n{END_SENTINEL}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let text = Rc::<[u8]>::from(text.into_bytes());
    let header_with = |&separator: &u8| {
        let first = rows(text.clone(), separator).take(MAX_HEADER_SEARCH_ROWS).flatten().collect_vec();
        Some((find_header(first.iter(), required)?.clone(), separator))
    };
    let best = b"|\t;,".iter().filter_map(header_with).max_by_key(|(header, _)| header.cells.len());
    Ok(best.map(|(header, separator)| TableReader::new(header, Some(separator), rows(text, separator))))
}

/// The rows that are not empty, when `text` is split at `separator`.
fn rows(text: Rc<[u8]>, separator: u8) -> impl Iterator<Item = Result<RawRow>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    let records = reader.from_reader(Cursor::new(text.clone())).into_records();
    let row = move |record: csv::Result<csv::StringRecord>| {
        let record = record?;
        // A record's position is that of the empty lines before it.
        let start = record.position().context("a record has no position")?;
        let empty = text[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let number = start.line() + empty as u64;
        if record.iter().eq([END_SENTINEL]) {
            return Ok(RawRow::default());
        }
        ensure!(!record.as_slice().ends_with(END_SENTINEL), "row {number}: a quote is never closed");
        let cells = record.iter().map(|cell| unguard(cell.trim())).enumerate();
        Ok(RawRow {
            number,
            cells: cells.filter(|(_, cell)| !cell.is_empty()).map(|(column, cell)| (column, cell.into())).collect(),
            width: Some(record.len()),
            could_be_split: separator == b',' && could_be_split(record.iter()),
        })
    };
    records.map(row).filter_ok(|row| !row.cells.is_empty())
}
