//! The one reader of tables, for videos' metadata and for labels: CSV or xlsx, with columns that are found by their
//! headings.

mod delimited;
pub mod headings;
mod reader;
mod row;
mod workbook;

pub use reader::Record;
pub use row::RawRow;
pub use workbook::MAX_CELLS;

use super::files::{extension, read_text};
use anyhow::{Result, bail};
use headings::RequiredHeadings;
use reader::TableReader;
use std::path::Path;

/// Opens a CSV or xlsx file, and finds its header. Returns `None` if no row has the required headings.
pub fn open(path: &Path, required: RequiredHeadings) -> Result<Option<TableReader>> {
    match extension(path).as_str() {
        "xlsx" | "xlsm" => workbook::read(path, required),
        "xls" | "ods" | "numbers" => bail!("save it as xlsx or CSV"),
        _ => delimited::read(&read_text(path)?, required),
    }
}
