//! Dates as people type them in a column of a sheet.

use chrono::{Datelike, NaiveDate};
use itertools::Itertools;

const SPELLINGS: [&str; 10] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
];

/// Each way in which all the cells can be read as dates, written so that they sort. A time after one stays as it is.
pub fn readings(cells: &[&str]) -> Vec<Vec<String>> {
    let read = |cell: &str, spelling: &str| {
        let (date, rest) = NaiveDate::parse_and_remainder(cell, spelling).ok()?;
        (date.year() >= 1900 && (rest.is_empty() || rest.starts_with(' '))).then(|| format!("{date}{rest}"))
    };
    SPELLINGS.iter().filter_map(|spelling| cells.iter().map(|cell| read(cell, spelling)).collect()).unique().collect()
}
