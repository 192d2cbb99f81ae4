//! Reads and writes label tables of circles in millimetres, with x from the frame's left edge and y from its bottom
//! edge.

use super::spreadsheet::{could_be_grouped, guard, has_decimal_comma};
use super::table;
use super::table::headings::{self, FRAME};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::mask::circles::Circle;
use std::io::Write;
use std::path::Path;

/// The header row that [`Writer`] writes.
pub const HEADINGS: &str = "video,frame,id,x_mm,y_mm,diameter_mm";
// The accepted headings of each column, normalised as in `table::headings`, with the preferred one first.
const PELLET: &[&str] = &["pellet", "pelletnumber", "pelletno", "pelletnr", "pelletid"];
const ID: &[&str] = &["id", "fragmentid", "fragment"];
const X: &[&str] = &["xmm", "xinmm", "centrexmm", "centerxmm", "x", "centrex", "centerx"];
const Y: &[&str] = &["ymm", "yinmm", "centreymm", "centerymm", "y", "centrey", "centery"];
const DIAMETER: &[&str] = &["diametermm", "diameterinmm", "dmm", "diameter", "d"];

/// A video's scale and frame size, which convert between the table's millimetres and pixels.
#[derive(Clone, Copy)]
pub struct Scale {
    pub mm_per_px: f64,
    pub width: u32,
    pub height: u32,
}

/// One row of a circle table, still in millimetres.
pub struct Row {
    /// The row's line in the file, for messages.
    pub line: u64,
    /// The video's name, or `None` if the table has no column of videos.
    pub video: Option<String>,
    pub frame: i64,
    pub id: Option<i64>,
    /// The circle's x, y and diameter. A row without them says that its frame has no fragment.
    millimetres: Option<[f64; 3]>,
}

impl Row {
    /// Converts the row to a circle in pixels. Fails if the circle does not fit the frame, which shows a wrong scale or
    /// unit.
    pub fn circle(&self, Scale { mm_per_px, width, height }: Scale) -> Result<Option<Circle>> {
        let Some(millimetres) = self.millimetres else { return Ok(None) };
        let [x, y, diameter] = millimetres.map(|mm| mm / mm_per_px);
        let width = width as f64;
        let height = height as f64;
        ensure!(
            (-1.0..=width + 1.0).contains(&x) && (-1.0..=height + 1.0).contains(&y) && diameter <= width.hypot(height),
            "a circle of {} mm at {}, {} mm does not fit frames of {:.2} x {:.2} mm: check the scale of {mm_per_px} mm a pixel",
            millimetres[2],
            millimetres[0],
            millimetres[1],
            width * mm_per_px,
            height * mm_per_px
        );
        // An edge is half a pixel from the first pixel's centre.
        Ok(Some(Circle { id: self.id, x: x - 0.5, y: height - y - 0.5, diameter }))
    }
}

/// Reads a circle table from a CSV or xlsx file. Refuses a comma that could mark either thousands or decimals.
pub fn read(path: &Path) -> Result<Vec<Row>> {
    let videos = &headings::video(&[], PELLET)[..];
    let table = table::open(path, &[FRAME, X, Y, DIAMETER])?
        .context("no header row was found: it needs the columns frame, x_mm, y_mm and diameter_mm")?;
    table.headings.check_single(&[videos, FRAME, X, Y, DIAMETER])?;
    let names_videos = table.headings.find(videos).is_some();
    let mut shows_decimal_comma = false;
    let mut doubtful = None;
    let rows = table.records(|record| {
        let line = record.row.number;
        let mut number = |cell: &str| {
            shows_decimal_comma |= has_decimal_comma(cell);
            if doubtful.is_none() && could_be_grouped(cell, ',') {
                doubtful = Some((line, cell.to_string()));
            }
            let number = cell.replace(',', ".").replace('−', "-").parse::<f64>().ok();
            number.filter(|number| number.is_finite()).with_context(|| format!("'{cell}' is not a number"))
        };
        let millimetres = match [X, Y, DIAMETER].map(|names| record.cell(names)) {
            [None, None, None] => None,
            [Some(x), Some(y), Some(diameter)] => Some([number(x)?, number(y)?, number(diameter)?]),
            _ => bail!("a circle needs all of x, y and diameter"),
        };
        ensure!(millimetres.is_none_or(|[.., diameter]| diameter > 0.0), "the diameter must be above 0");
        let video = record.cell(videos).map(String::from);
        ensure!(video.is_some() || !names_videos, "it names no video");
        let frame = record.whole_number(FRAME)?.context("it names no frame")?;
        Ok(Row { line, video, frame, id: record.whole_number(ID)?, millimetres })
    })?;
    if let Some((line, cell)) = doubtful.filter(|_| !shows_decimal_comma) {
        bail!("line {line}: the comma in '{cell}' could be for thousands or for decimals: write a decimal point");
    }
    Ok(rows)
}

/// Writes circles as CSV, converting pixels to millimetres.
pub struct Writer<W: Write> {
    table: csv::Writer<W>,
    scale: Scale,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, scale: Scale) -> Result<Self> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(HEADINGS.split(','))?;
        Ok(Self { table, scale })
    }

    /// Writes a row for each circle of a frame, or one row without a circle if the frame has none.
    pub fn write(&mut self, video: &str, frame: i64, circles: &[Circle]) -> Result<()> {
        if circles.is_empty() {
            self.table.serialize((guard(video), frame, [""; 4]))?;
        }
        for circle in circles {
            let pixels = [circle.x + 0.5, f64::from(self.scale.height) - circle.y - 0.5, circle.diameter];
            self.table.serialize((guard(video), frame, circle.id, pixels.map(|px| px * self.scale.mm_per_px)))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.table.flush()?)
    }
}
