//! Tables of run-length text: one row for a mask, or for each of its instances.

use super::headed::{self, Headings};
use super::spreadsheet::{guard, unguard};
use crate::mask::Mask;
use crate::mask::dialect::Dialect;
use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use std::io::Write;

pub struct Writer<W: Write> {
    table: csv::Writer<W>,
    dialect: Dialect,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, dialect: Dialect) -> Result<Self> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(["video", "frame", "width", "height", "instance", "dialect", "rle"])?;
        Ok(Self { table, dialect })
    }

    pub fn write(&mut self, video: &str, frame: i64, mask: &Mask) -> Result<()> {
        for part in &mask.parts {
            let text = self.dialect.encode(&part.runs, mask.width, mask.height);
            self.table.serialize((
                guard(video),
                frame,
                mask.width,
                mask.height,
                part.instance,
                self.dialect.name(),
                text,
            ))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.table.flush()?)
    }
}

#[derive(Debug)]
pub struct Row {
    pub line: u64,
    /// A video's name or a source file's.
    pub name: String,
    pub frame: Option<i64>,
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub instance: Option<i32>,
    pub dialect: Dialect,
    pub text: String,
}

pub struct Table {
    pub rows: Vec<Row>,
    /// Whether a column says which rows are instances. Without one, every row is.
    pub numbers_instances: bool,
}

const NAME: &[&str] = &["video", "imageid", "image", "filename", "file", "img", "id", "name"];
const TEXT: &[&str] =
    &["rle", "encodedpixels", "rlemask", "maskrle", "predicted", "encoding", "segmentation", "annotation", "counts"];

const CLASS: &[&str] = &["class", "classid", "category", "categoryid"];

/// The same numbers mean other pixels in each dialect, so it is never guessed from them.
fn dialect(headings: &Headings, record: &StringRecord, given: Option<Dialect>) -> Result<Dialect> {
    match (headings.cell(record, &["dialect"]).map(str::parse).transpose()?, given) {
        (Some(stated), Some(given)) if stated != given => {
            bail!("the file states the dialect '{}', not '{}'", Dialect::name(stated), given.name())
        }
        (Some(dialect), _) | (None, Some(dialect)) => Ok(dialect),
        (None, None) if headings.find(&["encodedpixels"]).is_some() => Ok(Dialect::Kaggle),
        (None, None) => {
            bail!("the file does not say how its pixels are numbered: pass --dialect rows, kaggle, kaggle-rows or coco")
        }
    }
}

pub fn read(text: &str, given: Option<Dialect>) -> Result<Table> {
    let table = headed::Table::find(text, &[NAME, TEXT]).context(
        "no header row was found: it needs a column of names (such as video or ImageId) and one of runs (such as rle or EncodedPixels). For centres and diameters, pass --format circles",
    )?;
    let (numbers_instances, mut first_class) = (table.headings.find(&["instance"]).is_some(), None);
    let rows = table.rows(|headings, record, line| {
        if let Some(class) = headings.cell(record, CLASS) {
            let first = first_class.get_or_insert_with(|| class.to_string());
            ensure!(first == class, "the file has several classes: import each into a column of its own");
        }
        Ok(Row {
            line,
            name: unguard(headings.cell(record, NAME).context("it names no video or image")?).into(),
            frame: headings.whole_number(record, &["frame"])?,
            width: headings.whole_number(record, &["width"])?,
            height: headings.whole_number(record, &["height"])?,
            instance: headings.whole_number(record, &["instance"])?,
            dialect: dialect(headings, record, given)?,
            text: headings.cell(record, TEXT).unwrap_or_default().into(),
        })
    })?;
    Ok(Table { rows, numbers_instances })
}
