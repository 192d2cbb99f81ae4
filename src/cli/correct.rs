//! `framelake correct`, which stores corrections or removes them. A correction is a user's label that shows in place
//! of a column's own, however often the column is labelled again.

use super::import::Files;
use super::{console, status};
use crate::session::Session;
use crate::transfer::import::ImportTarget;
use anyhow::{Context, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Correct {
    /// A column of masks or boxes
    column: String,
    /// A folder or file of PNG masks, or a CSV or COCO file, with only the frames to correct
    #[arg(required_unless_present = "undo")]
    path: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
    /// Correct masks only in this area, as x,y,width,height or a polygon's corners. Training then uses that area alone
    #[arg(long, value_name = "AREA", conflicts_with = "undo")]
    within: Option<String>,
    /// Remove corrections instead, so that the column's own masks show again
    #[arg(long, conflicts_with_all = ["path", "format"])]
    undo: bool,
    /// With --undo: only in the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE", conflicts_with = "path")]
    predicate: Option<String>,
}

impl Correct {
    pub async fn run(self, session: &Session) -> Result<()> {
        if !self.undo {
            let target = self.within.as_deref().map_or(ImportTarget::Corrections, ImportTarget::Area);
            return self.files.import(session, &self.column, &self.path.context("no path")?, target).await;
        }
        let frames = session.undo_corrections(&self.column, self.predicate.as_deref()).await?;
        console::print(format!("{}: {frames} corrections removed", self.column))?;
        status::warn_of_dependents(session, &[&self.column]).await
    }
}
