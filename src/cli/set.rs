//! `framelake set`, which changes videos' calibration and other metadata, from arguments or from a spreadsheet.

use super::{console, status};
use crate::session::{SETTABLE_COLUMNS, Session, VideoEdit};
use crate::transfer::settings::Setting;
use anyhow::Result;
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
    /// Change the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE", group = "videos")]
    predicate: Option<String>,
    /// Take videos and values from a CSV or xlsx file
    #[arg(long, value_name = "FILE", group = "videos")]
    sheet: Option<PathBuf>,
}

impl Set {
    pub async fn run(self, session: &Session) -> Result<()> {
        let settings = self.settings.iter().map(|setting| Setting::parse(setting)).collect::<Result<Vec<_>>>()?;
        let edit = match (&self.sheet, &self.video) {
            (Some(sheet), _) => VideoEdit::Sheet(sheet),
            (None, Some(video)) => VideoEdit::Video(video, settings),
            (None, None) => VideoEdit::Where(self.predicate.as_deref(), settings),
        };
        let outcome = session.edit_videos(edit).await?;
        let snapshot = session.snapshot().await?;
        console::print(format!(
            "{} video(s) changed and {} already had these values. The lake is at version {}",
            outcome.changed,
            outcome.matched.len() - outcome.changed,
            snapshot.manifest.version
        ))?;
        status::warn_of_outdated(session.outdated_after(&snapshot, &SETTABLE_COLUMNS).await?);
        Ok(())
    }
}
