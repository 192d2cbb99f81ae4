use super::{Global, console};
use crate::report;
use anyhow::Result;
use framelake_formats::output::{Kind, OutputFile};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Report {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Plot training runs against each other instead. --where is then a condition on the table trainings
    #[arg(long, conflicts_with_all = ["column", "frames"])]
    trainings: bool,
    /// The column of masks, or of boxes
    #[arg(long, default_value = "mask")]
    column: String,
    /// Report only on the videos for which this condition on the table videos holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// The most frames to include: the most doubtful ones and those around them, or the peaks of the hottest events
    #[arg(long, default_value_t = report::DEFAULT_FRAMES, value_parser = clap::value_parser!(u16).range(..=i64::from(report::MAX_FRAMES)))]
    frames: u16,
}

impl Report {
    pub async fn run(self, global: &Global) -> Result<()> {
        let snapshot = global.snapshot().await?;
        let output = OutputFile::create(&self.output, Kind::Report)?;
        let predicate = self.predicate.as_deref();
        let (html, what) = if self.trainings {
            let (html, runs) = report::trainings::page(&snapshot, predicate).await?;
            (html, format!("{runs} training run(s)"))
        } else {
            let request = report::Request { column: &self.column, predicate, frames: self.frames };
            let report::Page { html, shots } = report::page(&snapshot, &request, &console::progress(true)).await?;
            (html, format!("{shots} shot(s)"))
        };
        output.finish_with(html.as_bytes())?;
        console::print(format!("wrote {}: {what}, {:.1} MB", self.output.display(), html.len() as f64 / 1e6))
    }
}
