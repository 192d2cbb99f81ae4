//! `framelake remove`, which commits a version of the lake without some videos, columns or models.

use super::console;
use crate::session::{Removal, Session};
use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Remove {
    /// Remove videos, with their values in every column
    Video {
        #[arg(required_unless_present = "predicate", conflicts_with = "predicate")]
        names: Vec<String>,
        /// Remove the videos for which this condition on the `videos` table holds
        #[arg(long = "where", value_name = "PREDICATE")]
        predicate: Option<String>,
    },
    /// Remove columns of frames, with their corrections
    Column {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Remove models, with all their versions
    Model {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

impl Remove {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (removal, option) = match self {
            Self::Video { predicate: Some(predicate), .. } => (Removal::VideosWhere(predicate), "--video NAME"),
            Self::Video { names, .. } => (Removal::Videos(names.into_iter().collect()), "--video NAME"),
            Self::Column { names } => (Removal::Columns(names.into_iter().collect()), "COLUMN"),
            Self::Model { names } => (Removal::Models(names.into_iter().collect()), "--model NAME"),
        };
        let after = session.remove(removal).await?;
        let version = after.manifest.version;
        console::print(format!("version {version}: {}", after.manifest.change))?;
        tracing::info!("until gc takes that version, `framelake restore {} {option}` undoes this", version - 1);
        Ok(())
    }
}
