//! Reads the rows below a table's header, from CSV or xlsx alike, and finds their cells by heading.

use super::headings::Headings;
use super::row::RawRow;
use crate::spreadsheet::could_be_grouped;
use anyhow::{Context, Result, ensure};

/// A table whose header has been found, and whose other rows are still to be read.
pub struct TableReader {
    pub header: RawRow,
    pub headings: Headings,
    /// The separator of a CSV file, or `None` for a workbook.
    pub separator: Option<u8>,
    body: Box<dyn Iterator<Item = Result<RawRow>>>,
}

impl TableReader {
    /// Takes all the file's `rows`, and skips those up to the header.
    pub(super) fn new(
        header: RawRow,
        separator: Option<u8>,
        rows: impl Iterator<Item = Result<RawRow>> + 'static,
    ) -> Self {
        let above = header.clone();
        // Tables that are joined end to end repeat their header.
        let is_data = move |row: &RawRow| row.number > above.number && row.cells != above.cells;
        let body = Box::new(rows.filter(move |row| row.as_ref().map_or(true, &is_data)));
        Self { headings: Headings::of(&header), header, separator, body }
    }

    /// The rows below the header that are not empty.
    pub fn body(&mut self) -> impl Iterator<Item = Result<RawRow>> {
        &mut self.body
    }

    /// Calls `read` on each row below the header. This is for tables that a program wrote, so each row must have a cell
    /// for each heading.
    pub fn records<T>(mut self, mut read: impl FnMut(Record) -> Result<T>) -> Result<Vec<T>> {
        let columns = self.header.width.unwrap_or(0);
        let one = |row: Result<RawRow>| {
            let row = row?;
            let RawRow { number, width, .. } = row;
            let is_padded = row.cells.range(columns..).next().is_none() && !row.could_be_split;
            ensure!(
                width.is_none_or(|width| width == columns || width > columns && is_padded),
                "line {number}: it has {} cells, but the header has {columns}",
                width.unwrap_or(0)
            );
            read(Record { headings: &self.headings, row: &row }).with_context(|| format!("line {number}"))
        };
        self.body.by_ref().map(one).collect()
    }
}

/// A row whose cells are found by their headings.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub headings: &'a Headings,
    pub row: &'a RawRow,
}

impl<'a> Record<'a> {
    /// The text under the first of `names` that is a heading, or `None` if that cell is empty or there is no such
    /// column.
    pub fn cell(self, names: &[&str]) -> Option<&'a str> {
        self.row.cells.get(&self.headings.find(names)?).map(String::as_str)
    }

    /// The integer under the first of `names` that is a heading, or `None` if that cell is empty or there is no such
    /// column. Fails if the cell holds anything else.
    pub fn whole_number<T: TryFrom<i64>>(self, names: &[&str]) -> Result<Option<T>> {
        // pandas writes whole numbers with gaps as `3.0`, and NumPy any as `3.000e+00`.
        let parse = |cell: &str| {
            let number = cell
                .replace(',', ".")
                .parse::<f64>()
                .ok()
                .filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
            let is_clear = !could_be_grouped(cell, '.') && !could_be_grouped(cell, ',');
            T::try_from(cell.parse().ok().or(number.filter(|_| is_clear).map(|number| number as i64))?).ok()
        };
        self.cell(names)
            .map(|cell| parse(cell).with_context(|| format!("the {} '{cell}' is not a valid whole number", names[0])))
            .transpose()
    }
}
