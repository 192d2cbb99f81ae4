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

/// With the year first, and with two digits for the hour of a time that follows it.
fn read(cell: &str, spelling: &str) -> Option<String> {
    let (date, rest) = NaiveDate::parse_and_remainder(cell, spelling).ok().filter(|(date, _)| date.year() >= 1900)?;
    match rest.strip_prefix(' ') {
        Some(time) if time.find(':') == Some(1) => Some(format!("{date} 0{time}")),
        Some(time) => Some(format!("{date} {time}")),
        None => rest.is_empty().then(|| date.to_string()),
    }
}

pub fn is_date(cell: &str) -> bool {
    SPELLINGS.iter().any(|spelling| read(cell, spelling).is_some())
}

/// Whether it could be a spreadsheet's count of days since 1900 or 1904, for a date from about 1970 to 2100.
pub fn is_day_number(cell: &str) -> bool {
    cell.replace(',', ".").parse().is_ok_and(|days: f64| (25_000.0..73_000.0).contains(&days))
}

/// Each way in which all the cells can be read as dates, written so that they sort.
pub fn readings(cells: &[&str]) -> Vec<Vec<String>> {
    let all =
        |spelling: &&str| cells.iter().map(|cell| read(cell, spelling).or_else(|| read(cell, "%Y-%m-%d"))).collect();
    SPELLINGS.iter().filter_map(all).unique().collect()
}
