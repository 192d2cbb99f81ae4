//! Tables of run-length text: one row for a mask, or for each of its instances.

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

// Headings are compared in lower case, without spaces or punctuation. An earlier one is preferred.
const NAME: &[&str] = &["video", "imageid", "image", "filename", "file", "img", "id", "name"];
const TEXT: &[&str] =
    &["rle", "encodedpixels", "rlemask", "maskrle", "predicted", "encoding", "segmentation", "annotation", "counts"];

const CLASS: &[&str] = &["class", "classid", "category", "categoryid"];

struct Headings(Vec<String>);

impl Headings {
    fn new(record: &StringRecord) -> Self {
        Self(
            record
                .iter()
                .map(|heading| heading.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase())
                .collect(),
        )
    }

    fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.0.iter().position(|heading| heading == name))
    }

    fn cell<'a>(&self, record: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
        record.get(self.find(names)?).filter(|cell| !cell.is_empty())
    }

    fn number<T: TryFrom<i64>>(&self, record: &StringRecord, name: &str) -> Result<Option<T>> {
        // pandas writes a column of whole numbers with gaps as `3.0`.
        let parse = |cell: &str| T::try_from(cell.strip_suffix(".0").unwrap_or(cell).parse::<i64>().ok()?).ok();
        self.cell(record, &[name])
            .map(|cell| parse(cell).with_context(|| format!("the {name} '{cell}' is not a valid whole number")))
            .transpose()
    }

    /// The same numbers mean other pixels in each dialect, so it is never guessed from them.
    fn dialect(&self, record: &StringRecord, given: Option<Dialect>) -> Result<Dialect> {
        match (self.cell(record, &["dialect"]).map(str::parse).transpose()?, given) {
            (Some(stated), Some(given)) if stated != given => {
                bail!("the file states the dialect '{}', not '{}'", Dialect::name(stated), given.name())
            }
            (Some(dialect), _) | (None, Some(dialect)) => Ok(dialect),
            (None, None) if self.find(&["encodedpixels"]).is_some() => Ok(Dialect::Kaggle),
            (None, None) => bail!(
                "the file does not say how its pixels are numbered: pass --dialect rows, kaggle, kaggle-rows or coco"
            ),
        }
    }

    fn row(&self, record: &StringRecord, line: u64, dialect: Option<Dialect>) -> Result<Row> {
        ensure!(
            record.len() >= self.0.len() && record.iter().skip(self.0.len()).all(str::is_empty),
            "it has {} cells, but the header has {}",
            record.len(),
            self.0.len()
        );
        Ok(Row {
            line,
            name: unguard(self.cell(record, NAME).context("it names no video or image")?).into(),
            frame: self.number(record, "frame")?,
            width: self.number(record, "width")?,
            height: self.number(record, "height")?,
            instance: self.number(record, "instance")?,
            dialect: self.dialect(record, dialect)?,
            text: self.cell(record, TEXT).unwrap_or_default().into(),
        })
    }
}

/// The separator is the one under which a header appears. Rows above it, and empty rows, are skipped.
pub fn read(text: &str, dialect: Option<Dialect>) -> Result<Table> {
    for separator in *b",;\t|" {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut records = reader.into_records();
        let mut candidates = records.by_ref().take(20).flatten().map(|record| Headings::new(&record));
        let Some(headings) = candidates.find(|headings| headings.find(NAME).and(headings.find(TEXT)).is_some()) else {
            continue;
        };
        let (mut rows, mut first_class) = (Vec::new(), None);
        for record in records {
            let record = record?;
            let line = record.position().map_or(0, csv::Position::line);
            if record.iter().any(|cell| !cell.is_empty()) {
                if let Some(class) = headings.cell(&record, CLASS) {
                    let first = first_class.get_or_insert_with(|| class.to_string());
                    ensure!(
                        first == class,
                        "line {line}: the file has several classes: import each into a column of its own"
                    );
                }
                rows.push(headings.row(&record, line, dialect).with_context(|| format!("line {line}"))?);
            }
        }
        return Ok(Table { rows, numbers_instances: headings.find(&["instance"]).is_some() });
    }
    bail!(
        "no header row was found: it needs a column of names (such as video or ImageId) and one of runs (such as rle or EncodedPixels)"
    )
}
