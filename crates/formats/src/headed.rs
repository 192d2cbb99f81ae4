//! A long CSV table of labels, whose columns are found by their headings.

use super::spreadsheet::could_be_grouped;
use super::spreadsheet::could_be_split;
use anyhow::{Context, Result, ensure};
use csv::{StringRecord, StringRecordsIntoIter};

/// The header must be among this many first rows.
const ROWS_SEARCHED: usize = 20;

/// They are compared in lower case, without spaces or punctuation. Of several names, an earlier one is preferred.
pub struct Headings(Vec<String>);

pub struct Table<'a> {
    pub headings: Headings,
    text: &'a str,
    separator: u8,
    records: StringRecordsIntoIter<&'a [u8]>,
}

impl Headings {
    fn new(record: &StringRecord) -> Self {
        let plain = |heading: &str| heading.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
        Self(record.iter().map(plain).collect())
    }

    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.0.iter().position(|heading| heading == name))
    }

    /// Refuses a table in which the heading that `find` takes, for one of these lists, stands twice.
    pub fn check_single(&self, lists: &[&[&str]]) -> Result<()> {
        for found in lists.iter().filter_map(|names| self.find(names)) {
            ensure!(!self.0[found + 1..].contains(&self.0[found]), "two columns are called '{}'", self.0[found]);
        }
        Ok(())
    }

    pub fn cell<'a>(&self, record: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
        record.get(self.find(names)?).filter(|cell| !cell.is_empty())
    }

    pub fn whole_number<T: TryFrom<i64>>(&self, record: &StringRecord, names: &[&str]) -> Result<Option<T>> {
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
        self.cell(record, names)
            .map(|cell| parse(cell).with_context(|| format!("the {} '{cell}' is not a valid whole number", names[0])))
            .transpose()
    }
}

impl<'a> Table<'a> {
    /// The header is the first row with one of each list of names, and the separator the one under which it appears.
    pub fn find(text: &'a str, required: &[&[&str]]) -> Option<Self> {
        b",;\t|".iter().find_map(|&separator| {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
            let mut records = reader.from_reader(text.as_bytes()).into_records();
            let mut candidates = records.by_ref().take(ROWS_SEARCHED).flatten().map(|record| Headings::new(&record));
            let headings = candidates.find(|headings| required.iter().all(|names| headings.find(names).is_some()))?;
            Some(Self { headings, text, separator, records })
        })
    }

    /// Reads each row below the header that is not empty. `read` also gets its line's number.
    pub fn rows<T>(self, mut read: impl FnMut(&Headings, &StringRecord, u64) -> Result<T>) -> Result<Vec<T>> {
        let (mut rows, columns) = (Vec::new(), self.headings.0.len());
        for record in self.records {
            let record = record?;
            if record.iter().all(str::is_empty) {
                continue;
            }
            // A record's position is that of the line ends before it.
            let start = record.position().context("a record has no position")?;
            let ends = self.text.as_bytes()[start.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
            let line = start.line() + ends.filter(|&&byte| byte == b'\n').count() as u64;
            let is_padded = record.iter().skip(columns).all(str::is_empty)
                && !(self.separator == b',' && could_be_split(record.iter()));
            ensure!(
                record.len() == columns || (record.len() > columns && is_padded),
                "line {line}: it has {} cells, but the header has {columns}",
                record.len()
            );
            rows.push(read(&self.headings, &record, line).with_context(|| format!("line {line}"))?);
        }
        Ok(rows)
    }
}
