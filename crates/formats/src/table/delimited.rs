//! The rows of a CSV file, whatever its separator.

use super::{ROWS_SEARCHED, Required, Row, Table, find_header};
use crate::spreadsheet::{could_be_split, unguard};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::io::Cursor;
use std::rc::Rc;

/// A last record of our own, which is swallowed if a quote is never closed.
const END: &str = "\0";

/// The separator is the one that gives the most headings.
pub fn read(text: &str, required: Required) -> Result<Option<Table>> {
    let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let text = Rc::<[u8]>::from(text.into_bytes());
    let header_with = |&separator: &u8| {
        let first = rows(text.clone(), separator).take(ROWS_SEARCHED).flatten().collect_vec();
        Some((find_header(first.iter(), required)?.clone(), separator))
    };
    let best = b"|\t;,".iter().filter_map(header_with).max_by_key(|(header, _)| header.cells.len());
    Ok(best.map(|(header, separator)| Table::new(header, Some(separator), rows(text, separator))))
}

/// Those that are not empty.
fn rows(text: Rc<[u8]>, separator: u8) -> impl Iterator<Item = Result<Row>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    let records = reader.from_reader(Cursor::new(text.clone())).into_records();
    let row = move |record: csv::Result<csv::StringRecord>| {
        let record = record?;
        // A record's position is that of the empty lines before it.
        let start = record.position().context("a record has no position")?;
        let empty = text[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let number = start.line() + empty as u64;
        if record.iter().eq([END]) {
            return Ok(Row::default());
        }
        ensure!(!record.as_slice().ends_with(END), "row {number}: a quote is never closed");
        let cells = record.iter().map(|cell| unguard(cell.trim())).enumerate();
        Ok(Row {
            number,
            cells: cells.filter(|(_, cell)| !cell.is_empty()).map(|(column, cell)| (column, cell.into())).collect(),
            width: Some(record.len()),
            could_be_split: separator == b',' && could_be_split(record.iter()),
        })
    };
    records.map(row).filter_ok(|row| !row.cells.is_empty())
}
