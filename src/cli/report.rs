//! `framelake report`, which writes an HTML page on a column's results or on training runs.
//!
//! A shot is one video of a shattered pellet.

use super::console;
use crate::report;
use crate::session::{Session, WrittenReport};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Report {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Plot training runs against each other instead. --where is then a condition on the `trainings` table
    #[arg(long, conflicts_with_all = ["column", "frames", "by"])]
    trainings: bool,
    /// The column of masks, or of boxes
    #[arg(long, default_value = "mask")]
    column: String,
    /// Report only on the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// Compare the shots by this column of the `videos` table, such as shatter_angle_deg
    #[arg(long, value_name = "COLUMN")]
    by: Option<String>,
    /// The most frames to include: the most doubtful ones, some of each shot and those around them, or the peaks of the hottest events
    #[arg(long, default_value_t = report::DEFAULT_FRAMES, value_parser = clap::value_parser!(u16).range(..=i64::from(report::MAX_FRAMES)))]
    frames: u16,
}

impl Report {
    pub async fn run(self, session: &Session) -> Result<()> {
        let predicate = self.predicate.as_deref();
        let WrittenReport { entries, bytes } = if self.trainings {
            session.report_trainings(predicate, &self.output).await?
        } else {
            let request =
                report::ReportRequest { column: &self.column, predicate, by: self.by.as_deref(), frames: self.frames };
            session.report(&request, &self.output).await?
        };
        let noun = if self.trainings { "training run(s)" } else { "shot(s)" };
        console::print(format!("wrote {}: {entries} {noun}, {:.1} MB", self.output.display(), bytes as f64 / 1e6))
    }
}
