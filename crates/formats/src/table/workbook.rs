//! Parses an xlsx workbook into a table's rows, with each cell as its user sees it.

use super::headings::{Headings, RequiredHeadings, find_header};
use super::reader::TableReader;
use super::row::RawRow;
use anyhow::{Context, Result, bail, ensure};
use calamine::{Data, DataRef, Dimensions, ExcelDateTime, Reader, SheetType, Xlsx};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

/// The most cells that are read from a file, which bounds the memory that it can take.
pub const MAX_CELLS: usize = 2_000_000;

/// The filled cells of one worksheet.
#[derive(Default)]
struct Worksheet {
    name: String,
    /// The rows, by their numbers.
    rows: BTreeMap<u64, RawRow>,
    /// The row and the column of each formula that has no stored value.
    uncomputed: BTreeSet<(u64, usize)>,
}

/// An open xlsx file.
struct Workbook {
    file: Xlsx<BufReader<File>>,
    /// The number of cells taken so far, which [`MAX_CELLS`] limits.
    cells: usize,
    /// Whether a library wrote the file, and left its formulas for a spreadsheet program to calculate. XlsxWriter
    /// stores 0 as their values.
    awaits_calculation: bool,
}

/// Whether the workbook asks to have all its formulas calculated when it is opened.
fn awaits_calculation(path: &Path) -> Result<bool> {
    let mut archive = zip::ZipArchive::new(File::open(path)?)?;
    let mut settings = String::new();
    archive.by_name("xl/workbook.xml")?.take(1 << 20).read_to_string(&mut settings)?;
    Ok(settings.contains(r#"fullCalcOnLoad="1""#))
}

/// Opens the table on the one worksheet that has the required headings. Returns `None` if no worksheet has them.
pub fn read(path: &Path, required: RequiredHeadings) -> Result<Option<TableReader>> {
    let mut book = Workbook {
        file: calamine::open_workbook(path).context("it is not an xlsx workbook")?,
        cells: 0,
        awaits_calculation: awaits_calculation(path).unwrap_or(false),
    };
    let worksheets = book.file.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut tables = Vec::new();
    for name in worksheets.map(|sheet| sheet.name.clone()).collect_vec() {
        let sheet = book.worksheet(name)?;
        tables.extend(find_header(sheet.rows.values(), required).cloned().map(|header| (header, sheet)));
    }
    ensure!(tables.len() <= 1, "it holds more than one table of videos, on several worksheets: keep one");
    let Some((header, mut sheet)) = tables.pop() else { return Ok(None) };
    if let Some((row, column)) = sheet.uncomputed.range((header.number, 0)..).next() {
        bail!(
            "row {row}: the formula under '{}' has no stored value: open the file in a spreadsheet program, and save it",
            header.cells.get(column).map_or("", String::as_str)
        );
    }
    let key = Headings::of(&header).find(required[0]).unwrap_or(0);
    for range in book.file.merge_cells_by_sheet_name(&sheet.name)? {
        book.fill_merged_range(&mut sheet, range, &header, key)?;
    }
    Ok(Some(TableReader::new(header, None, sheet.rows.into_values().map(Ok))))
}

impl Workbook {
    /// Reads all cells of the worksheet with this name.
    fn worksheet(&mut self, name: String) -> Result<Worksheet> {
        let mut reader = self.file.worksheet_cells_reader(&name)?;
        let mut sheet = Worksheet { name, ..Worksheet::default() };
        while let Some(cell) = reader.next_cell_with_formula_metadata()? {
            let number = u64::from(cell.pos.0) + 1;
            let column = cell.pos.1 as usize;
            let is_placeholder =
                cell.value == DataRef::Empty || self.awaits_calculation && cell.value == DataRef::Float(0.0);
            let is_uncomputed = cell.formula.is_some() && is_placeholder;
            let text = match Data::from(cell.value) {
                Data::DateTime(time) => {
                    format_date_time(time).with_context(|| format!("row {number}: a date is out of range"))?
                }
                other => other.to_string().trim().into(),
            };
            if is_uncomputed {
                count_cell(&mut self.cells)?;
                sheet.uncomputed.insert((number, column));
            } else if !text.is_empty() {
                count_cell(&mut self.cells)?;
                sheet.rows.entry(number).or_insert(RawRow { number, ..RawRow::default() }).cells.insert(column, text);
            }
        }
        Ok(sheet)
    }

    /// Gives each cell of a merged range below the header the value of its first. `key` is the column of the videos'
    /// names.
    fn fill_merged_range(
        &mut self,
        sheet: &mut Worksheet,
        Dimensions { start, end }: Dimensions,
        header: &RawRow,
        key: usize,
    ) -> Result<()> {
        let rows = u64::from(start.0) + 1..=u64::from(end.0) + 1;
        let columns = start.1 as usize..=end.1 as usize;
        // A range that runs across from the videos' names is the title of a section.
        let is_title = columns.contains(&key) && start.1 != end.1;
        if *rows.start() <= header.number || is_title || rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let Some(text) = sheet.rows.get(rows.start()).and_then(|row| row.cells.get(columns.start())).cloned() else {
            return Ok(());
        };
        for (_, row) in sheet.rows.range_mut(rows) {
            for (&column, _) in header.cells.range(columns.clone()) {
                count_cell(&mut self.cells)?;
                row.cells.insert(column, text.clone());
            }
        }
        Ok(())
    }
}

/// Counts one more cell, and fails above [`MAX_CELLS`].
fn count_cell(cells: &mut usize) -> Result<()> {
    *cells += 1;
    ensure!(*cells <= MAX_CELLS, "it has more than a sheet's limit of {MAX_CELLS} cells");
    Ok(())
}

/// Formats a cell as a date with the year first, a time of day, or a duration in hours, minutes and seconds.
fn format_date_time(time: ExcelDateTime) -> Option<String> {
    if !time.is_duration() && time.as_f64() >= 1.0 {
        let stamp = time.as_datetime()?.to_string();
        return Some(stamp.strip_suffix(" 00:00:00").unwrap_or(&stamp).into());
    }
    let total = (time.as_f64().abs() * 86_400_000.0).round() as u64;
    let sign = if time.as_f64() < 0.0 { "-" } else { "" };
    let clock = format!("{sign}{:02}:{:02}", total / 3_600_000, total / 60_000 % 60);
    Some(match (total / 1000 % 60, total % 1000) {
        (0, 0) if !time.is_duration() => clock,
        (seconds, 0) => format!("{clock}:{seconds:02}"),
        (seconds, milliseconds) => format!("{clock}:{seconds:02}.{milliseconds:03}"),
    })
}
