//! Recognises dates as people type them in a column of a spreadsheet, and rewrites them so that they sort.

use chrono::{Datelike, NaiveDate};
use itertools::Itertools;

/// The accepted date formats, in `strftime` syntax.
const DATE_FORMATS: [&str; 10] = [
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

/// Parses a cell in one format, and returns the date with the year first. A time after the date gets two digits for its
/// hour.
fn parse_date(cell: &str, format: &str) -> Option<String> {
    let (date, rest) = NaiveDate::parse_and_remainder(cell, format).ok().filter(|(date, _)| date.year() >= 1900)?;
    match rest.strip_prefix(' ') {
        Some(time) if time.find(':') == Some(1) => Some(format!("{date} 0{time}")),
        Some(time) => Some(format!("{date} {time}")),
        None => rest.is_empty().then(|| date.to_string()),
    }
}

/// Whether a cell is a date in any of the accepted formats.
pub fn is_date(cell: &str) -> bool {
    DATE_FORMATS.iter().any(|format| parse_date(cell, format).is_some())
}

/// Whether a cell could be a spreadsheet's serial date, in days since 1900 or 1904, from about 1970 to 2100.
pub fn is_day_number(cell: &str) -> bool {
    cell.replace(',', ".").parse().is_ok_and(|days: f64| (25_000.0..73_000.0).contains(&days))
}

/// Each distinct way to read all the cells as dates in one format, written so that they sort. More than one means that
/// the column is ambiguous.
pub fn readings(cells: &[&str]) -> Vec<Vec<String>> {
    let all = |format: &&str| {
        cells.iter().map(|cell| parse_date(cell, format).or_else(|| parse_date(cell, "%Y-%m-%d"))).collect()
    };
    DATE_FORMATS.iter().filter_map(all).unique().collect()
}
