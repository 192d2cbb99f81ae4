//! A table with a row for each video, from a CSV or xlsx file as people keep them.

use super::extension;
use super::spreadsheet::could_be_split;
use super::spreadsheet::unguard;
use anyhow::{Context, Result, bail, ensure};
use calamine::{Data, Reader, Xlsx};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

/// The headings of the column that names the videos. An earlier one is preferred.
const KEYS: [&str; 14] = [
    "video",
    "video_name",
    "file",
    "filename",
    "file_name",
    "film",
    "shot",
    "shot_name",
    "shot_number",
    "shot_no",
    "shot_nr",
    "shot_id",
    "name",
    "id",
];
const END: &str = "\0";
const MOST_BYTES: u64 = 16 << 20;
const MOST_COLUMNS: usize = 500;
const MOST_CELLS: usize = 2_000_000;

/// The filled cells of each row, by its number from 1 and by their position.
type Cells = BTreeMap<u64, BTreeMap<usize, String>>;

pub struct Sheet {
    pub rows: Vec<Row>,
    /// Spreadsheets separate cells with semicolons where the comma is the decimal mark.
    pub semicolons: bool,
}

pub struct Row {
    pub number: u64,
    pub video: String,
    /// The filled cells, with their columns' names.
    pub cells: Vec<(String, String)>,
}

/// A heading as a name that needs no quotes in SQL: `Scale (mm/px)` is `scale_mm_px`.
pub fn column_name(heading: &str) -> String {
    let heading = heading.to_lowercase().replace('%', " percent ").replace('°', " deg ");
    heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join("_")
}

pub fn read(path: &Path) -> Result<Sheet> {
    ensure!(path.metadata()?.len() <= MOST_BYTES, "it is larger than a sheet's limit of {} MiB", MOST_BYTES >> 20);
    match extension(path).as_str() {
        "xlsx" | "xlsm" => {
            let mut tables = worksheets(path)?.into_iter().filter(|cells| heading(cells).is_some());
            let cells = tables.next().unwrap_or_default();
            ensure!(tables.next().is_none(), "it holds more than one table of videos, on several worksheets: keep one");
            Ok(Sheet { rows: rows(cells)?, semicolons: false })
        }
        "xls" | "ods" | "numbers" => bail!("save it as xlsx or CSV"),
        _ => parse(&super::read_text(path)?),
    }
}

/// The separator is the one that gives the most headings.
fn parse(text: &str) -> Result<Sheet> {
    // A last record of our own is swallowed if a quote is never closed.
    let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let reading = |separator: u8| {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut cells, mut count, mut widths) = (Cells::new(), 0, BTreeMap::new());
        for record in reader.records() {
            let record = record?;
            // A record's position is that of the empty lines before it.
            let start = record.position().context("a record has no position")?;
            let empty = text.bytes().skip(start.byte() as usize).take_while(|&byte| byte == b'\n').count();
            widths.insert(
                start.line() + empty as u64,
                (
                    record.len(),
                    separator == b',' && record.iter().next_back() == Some("") && could_be_split(record.iter()),
                ),
            );
            for (column, cell) in record.iter().enumerate() {
                add(&mut cells, &mut count, start.line() + empty as u64, column, unguard(cell.trim()))?;
            }
        }
        anyhow::Ok((separator, cells, widths))
    };
    let readings: Vec<_> = b"|\t;,".map(reading).into_iter().try_collect()?;
    let headings = |(_, cells, _): &(u8, Cells, _)| heading(cells).map(|(row, _)| cells[&row].len());
    let (separator, mut cells, widths) = readings.into_iter().max_by_key(headings).unwrap_or_default();
    if let Some((row, last)) = cells.pop_last() {
        ensure!(last.values().eq([END]), "row {row}: a quote is never closed");
    }
    // A cell that is under no heading is refused later, unless it is empty.
    if let Some((first, _)) = heading(&cells)
        && let Some((row, _)) =
            widths.range(first..).find(|(_, (width, is_doubtful))| *is_doubtful && *width > widths[&first].0)
    {
        bail!("row {row}: it has more cells than there are headings. A number with a comma in it needs quotes");
    }
    Ok(Sheet { rows: rows(cells)?, semicolons: separator == b';' })
}

fn worksheets(path: &Path) -> Result<Vec<Cells>> {
    let mut book: Xlsx<_> = calamine::open_workbook(path).context("it is not an xlsx workbook")?;
    let (mut sheets, mut count) = (Vec::new(), 0);
    let worksheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    for name in worksheets.map(|sheet| sheet.name.clone()).collect_vec() {
        let (mut reader, mut cells) = (book.worksheet_cells_reader(&name)?, Cells::new());
        while let Some(cell) = reader.next_cell()? {
            let text = match Data::from(cell.get_value().clone()) {
                Data::DateTime(time) => {
                    time.as_datetime().context("a date is out of range")?.to_string().replace(" 00:00:00", "")
                }
                other => other.to_string(),
            };
            let (row, column) = cell.get_position();
            add(&mut cells, &mut count, u64::from(row) + 1, column as usize, text.trim())?;
        }
        sheets.push(cells);
    }
    Ok(sheets)
}

fn add(cells: &mut Cells, count: &mut usize, row: u64, column: usize, text: &str) -> Result<()> {
    if !text.is_empty() {
        *count += 1;
        ensure!(*count <= MOST_CELLS, "it has more than a sheet's limit of {MOST_CELLS} cells");
        cells.entry(row).or_default().insert(column, text.into());
    }
    Ok(())
}

/// The row of headings, and the position of the videos' names in it. A title such as `Shot,4711`
/// may come first, so the widest candidate is taken, and of those the one with the best name.
fn heading(cells: &Cells) -> Option<(u64, usize)> {
    let candidate = |(&number, row): (&u64, &BTreeMap<usize, String>)| {
        let position = |key: &str| row.iter().find(|(_, cell)| column_name(cell) == key).map(|(&column, _)| column);
        let (rank, column) = KEYS.iter().enumerate().find_map(|(rank, key)| Some((rank, position(key)?)))?;
        let words = row.values().filter(|cell| cell.contains(char::is_alphabetic)).count();
        Some((Reverse(words), rank, number, column))
    };
    cells.iter().take(50).filter(|(_, row)| row.len() >= 2).filter_map(candidate).min().map(|best| (best.2, best.3))
}

fn rows(mut cells: Cells) -> Result<Vec<Row>> {
    let (heading, key) = heading(&cells)
        .context("no row has a heading such as video or shot, for the videos' names, with other headings beside it")?;
    let below = cells.split_off(&(heading + 1));
    let names: BTreeMap<usize, String> =
        cells[&heading].iter().map(|(&column, cell)| (column, column_name(cell))).collect();
    ensure!(names.len() <= MOST_COLUMNS, "it has more than a sheet's limit of {MOST_COLUMNS} columns");
    if let Some(name) = names.values().filter(|name| !name.is_empty()).duplicates().next() {
        bail!("two columns are called '{name}'");
    }
    let mut rows = Vec::new();
    for (number, mut row) in below.into_iter().filter(|(_, row)| *row != cells[&heading]) {
        let video = row.remove(&key).unwrap_or_default();
        // pandas writes its index under no heading, to the left of all the others.
        let named = row.into_iter().filter(|(column, _)| names.range(..=column).any(|(_, name)| !name.is_empty()));
        let cell = |(column, text): (usize, String)| match names.get(&column).filter(|name| !name.is_empty()) {
            Some(name) => Ok((name.clone(), text)),
            None => bail!(
                "row {number}: '{text}' is under no heading. In a CSV file, a cell with a separator in it needs quotes"
            ),
        };
        rows.push(Row { number, video, cells: named.map(cell).try_collect()? });
    }
    ensure!(!rows.is_empty(), "it has no rows below its headings");
    Ok(rows)
}
