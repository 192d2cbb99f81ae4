//! Reads a sheet: a user's table of metadata with a row for each video, in a CSV or xlsx file as people keep them.

use super::table::{self, MAX_CELLS, headings};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;
const MAX_COLUMNS: usize = 500;

/// A sheet's cells, as text.
pub struct Sheet {
    /// The names of all columns but that of the videos.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// Whether semicolons separate the cells, as spreadsheets write them where the comma is the decimal mark.
    pub semicolons: bool,
}

/// One video's row of a sheet.
pub struct Row {
    /// The row's number in the file, for messages.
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

/// Reads a sheet, whose header row is found by the heading of its column of videos.
pub fn read(path: &Path) -> Result<Sheet> {
    ensure!(path.metadata()?.len() <= MAX_BYTES, "it is larger than a sheet's limit of {} MiB", MAX_BYTES >> 20);
    let keys = headings::video(&[], &["name", "id"]);
    let mut table = table::open(path, &[&keys])?
        .context("no row has a heading such as video or shot, for the videos' names, with other headings beside it")?;
    let key = table.headings.find(&keys).context("it has no column of videos")?;
    let mut names: BTreeMap<usize, String> =
        table.header.cells.iter().map(|(&column, cell)| (column, column_name(cell))).collect();
    names.retain(|_, name| !name.is_empty());
    ensure!(names.len() <= MAX_COLUMNS, "it has more than a sheet's limit of {MAX_COLUMNS} columns");
    if let Some(name) = names.values().duplicates().next() {
        bail!("two columns are called '{name}'");
    }
    let width = table.header.width;
    let mut rows = Vec::new();
    let mut count = 0;
    for row in table.body() {
        let table::RawRow { number, mut cells, width: own_width, could_be_split } = row?;
        count += cells.len();
        ensure!(count <= MAX_CELLS, "it has more than a sheet's limit of {MAX_CELLS} cells");
        // A filled cell that is under no heading is refused below.
        let ends_empty = own_width.is_some_and(|width| !cells.contains_key(&(width - 1)));
        ensure!(
            !(own_width > width && ends_empty && could_be_split),
            "row {number}: it has more cells than there are headings. A number with a comma in it needs quotes"
        );
        let video = cells.remove(&key).unwrap_or_default();
        // pandas writes its index under no heading, to the left of all the others.
        let named = cells.into_iter().filter(|(column, _)| names.range(..=column).next().is_some());
        let cell = |(column, text): (usize, String)| match names.get(&column) {
            Some(name) => Ok((name.clone(), text)),
            None => bail!(
                "row {number}: '{text}' is under no heading. In a CSV file, a cell with a separator in it needs quotes"
            ),
        };
        rows.push(Row { number, video, cells: named.map(cell).try_collect()? });
    }
    ensure!(!rows.is_empty(), "it has no rows below its headings");
    names.remove(&key);
    Ok(Sheet { columns: names.into_values().collect(), rows, semicolons: table.separator == Some(b';') })
}
