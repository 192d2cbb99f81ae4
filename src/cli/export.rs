use super::{Global, console};
use crate::engine::Engine;
use crate::mask::dialect::Dialect;
use crate::transfer::export::{self, export};
use anyhow::{Result, bail};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Export {
    /// A column of masks, or image
    column: String,
    /// A folder for png and overlay, and a file for rle-csv. An overlay may also be a .mp4, .mov, .mkv, .webm or .avi
    out: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// For rle-csv: rows, kaggle, kaggle-rows or coco [default: rows]
    #[arg(long)]
    dialect: Option<Dialect>,
    /// For png: write 16-bit images of instance numbers
    #[arg(long)]
    instances: bool,
    /// Export only the videos for which this condition on the table videos holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// <OUT>/<video>/<frame>.png: masks as 0 and 255, and images with their stored values
    Png,
    /// The frames, with the masks in green
    Overlay,
    /// One row of run-length text for each mask or instance
    RleCsv,
}

impl Export {
    pub async fn run(self, global: &Global) -> Result<()> {
        let format = match (self.format, self.dialect, self.instances) {
            (Format::Png, None, false) => export::Format::Png,
            (Format::Png, None, true) => export::Format::LabelPng,
            (Format::Overlay, None, false) => export::Format::Overlay,
            (Format::RleCsv, dialect, false) => export::Format::RleCsv(dialect.unwrap_or(Dialect::Rows)),
            _ => bail!("--dialect goes with --format rle-csv, and --instances with --format png"),
        };
        let snapshot = global.snapshot().await?;
        let videos = Engine::new(snapshot.clone(), None).await?.pick_videos(self.predicate.as_deref()).await?;
        let exported = export(&snapshot, &self.column, &videos, &self.out, format, &console::progress(true)).await?;
        if exported.unlabelled > 0 {
            tracing::warn!("{} frames have no value in '{}', and are left out", exported.unlabelled, self.column);
        }
        console::print(format!("wrote {} frames to {}", exported.frames, self.out.display()))
    }
}
