//! The rows that the CSV and xlsx parsers give, before any heading is known.

use std::collections::BTreeMap;

/// One row of a CSV file or a worksheet, as text.
#[derive(Clone, Default)]
pub struct RawRow {
    /// The row's number from 1, as an editor shows it.
    pub number: u64,
    /// The filled cells, by their position.
    pub cells: BTreeMap<usize, String>,
    /// In a CSV file, the number of the row's cells, empty or not.
    pub width: Option<usize>,
    /// Whether two of the row's cells could be one number with a comma that lacks its quotes.
    pub could_be_split: bool,
}
