//! Reads and writes label tables of run-length encoded (RLE) masks: one row for a mask, or for each of its instances or
//! classes.
//!
//! A dialect is one convention for writing the runs as text.

use super::classes::Classes;
use super::spreadsheet::guard;
use super::table::headings::{self, FRAME};
use super::table::{self, Record};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::dialect::Dialect;
use itertools::Itertools;
use std::io::Write;
use std::path::Path;

/// The header row that [`Writer`] writes.
pub const HEADINGS: &str = "video,frame,width,height,instance,dialect,rle,class";

/// Writes masks as CSV, with their runs in one RLE dialect.
pub struct Writer<W: Write> {
    table: csv::Writer<W>,
    dialect: Dialect,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, dialect: Dialect) -> Result<Self> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(HEADINGS.split(','))?;
        Ok(Self { table, dialect })
    }

    /// Writes a row for each part of a frame's mask.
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
                part.class,
            ))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.table.flush()?)
    }
}

/// One row of an RLE table, with its runs not yet decoded.
#[derive(Debug)]
pub struct Row {
    /// The row's line in the file, for messages.
    pub line: u64,
    /// A video's name or a source file's.
    pub name: String,
    pub frame: Option<i64>,
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub instance: Option<i32>,
    pub class: Option<i32>,
    pub dialect: Dialect,
    /// The runs, as text in `dialect`.
    pub text: String,
}

/// All rows of an RLE table.
pub struct RleTable {
    pub rows: Vec<Row>,
    /// Whether a column says which rows are instances. Without one, every row is.
    pub numbers_instances: bool,
}

/// Kaggle's headings for names such as `0011165.jpg_Fish` and `0002cc93b.jpg_1`.
const IMAGE_AND_CLASS: [&str; 2] = ["imagelabel", "imageidclassid"];
/// The accepted headings of the column that names a row's video or image.
const NAME: &[&str] =
    &["video", "imageid", IMAGE_AND_CLASS[0], IMAGE_AND_CLASS[1], "image", "filename", "file", "img", "id", "name"];
/// The accepted headings of the column of runs.
const TEXT: &[&str] =
    &["rle", "encodedpixels", "rlemask", "maskrle", "predicted", "encoding", "segmentation", "annotation", "counts"];

/// The accepted headings of the column of classes.
const CLASS: &[&str] = &["class", "classid", "category", "categoryid"];

/// A row's dialect, as the file states it or the user gave it. The same numbers mean other pixels in each dialect, so
/// it is never guessed from them.
fn dialect(record: Record, given: Option<Dialect>) -> Result<Dialect> {
    match (record.cell(&["dialect"]).map(str::parse).transpose()?, given) {
        (Some(stated), Some(given)) if stated != given => {
            bail!("the file states the dialect '{}', not '{}'", Dialect::name(stated), given.name())
        }
        (Some(dialect), _) | (None, Some(dialect)) => Ok(dialect),
        (None, None) if record.headings.find(&["encodedpixels"]).is_some() => Ok(Dialect::Kaggle),
        (None, None) => {
            bail!("the file does not say how its pixels are numbered: pass --dialect rows, kaggle, kaggle-rows or coco")
        }
    }
}

/// Reads an RLE table from a CSV or xlsx file. `given` is the dialect that the user named.
///
/// Without `classes`, a table whose rows all have one class, which is not a number, has plain masks.
pub fn read(path: &Path, given: Option<Dialect>, classes: Option<&Classes>) -> Result<RleTable> {
    let videos = &headings::video(NAME, &[])[..];
    let table = table::open(path, &[videos, TEXT])?.context(
        "no header row was found: it needs a column of names (such as video or ImageId) and one of runs (such as rle or EncodedPixels). For centres and diameters, pass --format circles",
    )?;
    table.headings.check_single(&[videos, TEXT, CLASS, FRAME, &["instance"]])?;
    ensure!(
        CLASS.iter().filter(|name| table.headings.find(&[name]).is_some()).count() <= 1,
        "it has several columns of classes: keep one"
    );
    let numbers_instances = table.headings.find(&["instance"]).is_some();
    let mut names = Vec::new();
    let mut rows = table.records(|record| {
        let Record { headings, row } = record;
        let name = record.cell(videos).context("it names no video or image")?;
        let joined = name.rsplit_once('_').filter(|_| headings.find(videos) == headings.find(&IMAGE_AND_CLASS));
        let (name, class) = joined.map_or((name, record.cell(CLASS)), |(name, class)| (name, Some(class)));
        names.push(class.map(String::from));
        Ok(Row {
            line: row.number,
            name: name.into(),
            class: None,
            frame: record.whole_number(FRAME)?,
            width: record.whole_number(&["width"])?,
            height: record.whole_number(&["height"])?,
            instance: record.whole_number(&["instance"])?,
            dialect: dialect(record, given)?,
            text: record.cell(TEXT).unwrap_or_default().into(),
        })
    })?;
    let numbers = Classes::default();
    let says_nothing = matches!(names.iter().flatten().all_equal_value(), Ok(only) if numbers.number(only).is_err());
    let has_classes = names.iter().any(Option::is_some) && !says_nothing;
    if let Some(classes) = classes.or(has_classes.then_some(&numbers)) {
        for (row, name) in rows.iter_mut().zip(names).filter(|(row, _)| !row.dialect.is_empty(&row.text)) {
            let name = name.context("it has pixels, but nothing under the heading class or ClassId");
            row.class =
                Some(name.and_then(|name| classes.number(&name)).with_context(|| format!("line {}", row.line))?);
        }
    }
    Ok(RleTable { rows, numbers_instances })
}
