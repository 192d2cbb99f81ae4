//! `framelake restore`, which brings back columns, models or videos from an earlier version of the lake, as a new
//! version.

use super::{console, status};
use crate::session::{Restored, Session};
use anyhow::Result;
use clap::ArgGroup;
use framelake_lake::restore::RestoreTarget;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").required(true).multiple(true)))]
pub struct Restore {
    /// A version from `history`
    version: i64,
    /// Columns to bring back as they were then, with the corrections of then and of now
    #[arg(group = "what")]
    columns: Vec<String>,
    /// Make this model as it was then the newest again
    #[arg(long, value_name = "NAME", group = "what")]
    model: Vec<String>,
    /// Bring back this removed video
    #[arg(long, value_name = "NAME", group = "what", conflicts_with_all = ["columns", "model"])]
    video: Vec<String>,
}

impl Restore {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wanted = if self.video.is_empty() {
            RestoreTarget::Labels {
                columns: self.columns.iter().cloned().collect(),
                models: self.model.into_iter().collect(),
            }
        } else {
            RestoreTarget::Videos(self.video.into_iter().collect())
        };
        let Restored::Committed(after) = session.restore(self.version, &wanted).await? else {
            return console::print(format!("that is already as in version {}", self.version));
        };
        console::print(format!("version {}: {}", after.manifest.version, after.manifest.change))?;
        status::warn_of_outdated(session.outdated_columns(&after).await?);
        Ok(())
    }
}
