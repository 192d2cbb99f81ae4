use super::{Global, console, status};
use crate::engine::Engine;
use crate::transfer::annotate::{Author, annotate};
use crate::transfer::settings::{Entry, Setting, read_sheet};
use anyhow::{Result, ensure};
use clap::ArgGroup;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("videos").required(true)))]
pub struct Set {
    /// mm_per_px, fps, campaign, pellet_diameter_mm, pellet_length_mm, roi (x,y,width,height), window_start,
    /// window_end, exclude_frames (3,10-14) or any other name. An empty value clears it
    #[arg(value_name = "NAME=VALUE", required_unless_present = "sheet", conflicts_with = "sheet")]
    settings: Vec<String>,
    /// Change this video
    #[arg(long, group = "videos")]
    video: Option<String>,
    /// Change the videos for which this condition on the table videos holds
    #[arg(long = "where", value_name = "PREDICATE", group = "videos")]
    predicate: Option<String>,
    /// Take videos and values from a CSV or xlsx file
    #[arg(long, value_name = "FILE", group = "videos")]
    sheet: Option<PathBuf>,
}

impl Set {
    pub async fn run(self, global: &Global) -> Result<()> {
        let snapshot = global.snapshot().await?;
        let settings = self.settings.iter().map(|setting| Setting::parse(setting)).collect::<Result<Vec<_>>>()?;
        let entry =
            |video: String| Entry { place: "set".into(), video, settings: settings.clone(), columns: [].into() };
        let entries = match (&self.sheet, self.video) {
            (Some(sheet), _) => read_sheet(sheet)?,
            (None, Some(video)) => vec![entry(video)],
            (None, None) => {
                let engine = Engine::new(snapshot.clone(), None).await?;
                engine.pick_videos(self.predicate.as_deref()).await?.into_iter().map(entry).collect()
            }
        };
        let outcome = annotate(snapshot, &entries, Author::User, |_| true).await?;
        outcome.notes.iter().for_each(|note| tracing::warn!("{note}"));
        ensure!(!outcome.matched.is_empty(), "no video was matched, so nothing has changed");
        let snapshot = global.snapshot().await?;
        console::print(format!(
            "{} video(s) changed and {} already had these values. The lake is at version {}",
            outcome.changed,
            outcome.matched.len() - outcome.changed,
            snapshot.manifest.version
        ))?;
        status::warn_of_dependents(snapshot, &status::SETTABLE).await
    }
}
