use super::{Global, console};
use crate::engine::Engine;
use anyhow::Result;
use framelake_lake::remove;
use std::collections::BTreeSet;

#[derive(clap::Subcommand)]
pub enum Remove {
    /// Remove videos, with their values in every column
    Video {
        #[arg(required_unless_present = "predicate", conflicts_with = "predicate")]
        names: Vec<String>,
        /// Remove the videos for which this condition on the table videos holds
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
    pub async fn run(self, global: &Global) -> Result<()> {
        let snapshot = global.snapshot().await?;
        let (after, option) = match self {
            Self::Video { names, predicate } => {
                let mut names = BTreeSet::from_iter(names);
                if predicate.is_some() {
                    names.extend(Engine::new(snapshot.clone(), None).await?.pick_videos(predicate.as_deref()).await?);
                }
                (remove::videos(&snapshot, &names).await?, "--video NAME")
            }
            Self::Column { names } => (remove::columns(&snapshot, &names.into_iter().collect()).await?, "COLUMN"),
            Self::Model { names } => (remove::models(&snapshot, &names.into_iter().collect()).await?, "--model NAME"),
        };
        let version = after.manifest.version;
        console::print(format!("version {version}: {}", after.manifest.change))?;
        tracing::info!("until gc takes that version, `framelake restore {} {option}` undoes this", version - 1);
        Ok(())
    }
}
