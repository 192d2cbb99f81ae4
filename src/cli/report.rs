use super::{Global, console};
use crate::engine::Engine;
use crate::report;
use crate::transfer::Staged;
use anyhow::Result;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Report {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The column of masks
    #[arg(long, default_value = "mask")]
    column: String,
    /// Report only on the videos for which this condition on the table videos holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// The most frames to include: the most doubtful ones, and those around them
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u16).range(..=2000))]
    frames: u16,
}

impl Report {
    pub async fn run(self, global: &Global) -> Result<()> {
        let snapshot = global.snapshot().await?;
        let engine = Engine::new(snapshot.clone(), None).await?;
        let videos = engine.pick_videos(self.predicate.as_deref()).await?;
        let staged = Staged::create(&self.output)?;
        let outdated = engine.columns().await?.into_iter().find(|column| column.name == self.column);
        let request = report::Request {
            column: &self.column,
            videos: &videos,
            frames: self.frames.into(),
            outdated: outdated.and_then(|column| column.outdated),
        };
        let page = report::page(&snapshot, &request, &console::progress(true)).await?;
        staged.file().write_all(page.as_bytes())?;
        staged.finish()?;
        console::print(format!(
            "wrote {}: {} shot(s), {:.1} MB",
            self.output.display(),
            videos.len(),
            page.len() as f64 / 1e6
        ))
    }
}
