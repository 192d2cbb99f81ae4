//! Exports masks as a CSV table of run-length text.

use super::source::{Exported, FrameSource, SegmentRows};
use anyhow::{Context, Result};
use framelake_analysis::mask::dialect::Dialect;
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_formats::rle_csv;
use framelake_lake::cells::mask;
use std::io::BufWriter;
use std::path::Path;

/// Writes the masks of `source` to `out`. `dialect` is the convention by which runs of pixels are counted.
pub async fn write_table(source: &FrameSource<'_>, out: &Path, dialect: Dialect) -> Result<Exported> {
    let staged = OutputFile::create(out, OutputKind::RleCsv)?;
    let mut table = rle_csv::Writer::new(BufWriter::new(staged.file()), dialect)?;
    let write = |SegmentRows { video, batch, rows }: &SegmentRows<'_>| {
        rows.iter().try_for_each(|&(row, frame)| {
            table.write(video, frame, &mask::get(batch.column(0), row)?.context("no mask")?)
        })
    };
    let exported = source.for_each_segment(write).await?;
    table.finish()?;
    staged.finish().map(|()| exported)
}
