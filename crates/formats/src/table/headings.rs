//! Finds a table's header row, and its columns by their headings. Headings are compared in lower case, without spaces
//! or punctuation.

use super::row::RawRow;
use anyhow::{Result, ensure};
use std::cmp::Reverse;
use std::collections::HashMap;

/// The headings of a column of videos that every kind of table accepts.
const VIDEO: &[&str] = &[
    "video",
    "videoname",
    "videoid",
    "file",
    "filename",
    "film",
    "shot",
    "shotname",
    "shotnumber",
    "shotno",
    "shotnr",
    "shotid",
];
/// The accepted headings of a column of frame numbers.
pub const FRAME: &[&str] = &["frame", "framenumber", "frameno", "framenr", "frameindex"];

/// The headings of a column of videos, with those that one kind of table prefers, and those that it falls back on.
pub fn video(preferred: &[&'static str], fallback: &[&'static str]) -> Vec<&'static str> {
    [preferred, VIDEO, fallback].concat()
}

/// A header row as a lookup: the positions of the columns under each normalised heading.
pub struct Headings(HashMap<String, Vec<usize>>);

impl Headings {
    pub(super) fn of(row: &RawRow) -> Self {
        let mut positions = HashMap::<String, Vec<usize>>::new();
        for (&position, heading) in &row.cells {
            let plain = heading.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            positions.entry(plain).or_default().push(position);
        }
        Self(positions)
    }

    /// The index in `names` of the first name that is a heading of the table.
    pub(super) fn rank(&self, names: &[&str]) -> Option<usize> {
        names.iter().position(|name| self.0.contains_key(*name))
    }

    /// The position of the column under the first of `names` that is a heading of the table.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| Some(self.0.get(*name)?[0]))
    }

    /// Refuses a table in which the heading that `find` takes, for one of these lists, stands twice.
    pub fn check_single(&self, lists: &[&[&str]]) -> Result<()> {
        for name in lists.iter().filter_map(|names| Some(names[self.rank(names)?])) {
            ensure!(self.0[name].len() == 1, "two columns are called '{name}'");
        }
        Ok(())
    }
}

/// The header must be among this many first rows that are not empty.
pub const MAX_HEADER_SEARCH_ROWS: usize = 50;

/// For each column that a table must have, its possible headings. An earlier one is preferred.
pub type RequiredHeadings<'a> = &'a [&'a [&'a str]];

/// The header among a table's first rows. A title such as `Shot,4711` may come before it, so of the rows with all
/// required headings, it is the one with the most words, and then with the best names.
pub fn find_header<'a>(rows: impl Iterator<Item = &'a RawRow>, required: RequiredHeadings) -> Option<&'a RawRow> {
    let candidate = |row: &'a RawRow| {
        let headings = Headings::of(row);
        let ranks: Vec<usize> = required.iter().map(|names| headings.rank(names)).collect::<Option<_>>()?;
        let words = row.cells.values().filter(|cell| cell.contains(char::is_alphabetic)).count();
        Some(((Reverse(words), ranks), row))
    };
    let candidates = rows.take(MAX_HEADER_SEARCH_ROWS).filter(|row| row.cells.len() >= 2).filter_map(candidate);
    candidates.min_by(|a, b| a.0.cmp(&b.0)).map(|best| best.1)
}
