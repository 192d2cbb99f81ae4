use super::{Global, console, status};
use anyhow::Result;
use clap::ArgGroup;
use framelake_lake::Snapshot;
use framelake_lake::restore::{Wanted, restore};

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
    pub async fn run(self, global: &Global) -> Result<()> {
        let wanted = if self.video.is_empty() {
            Wanted::Labels { columns: self.columns.iter().cloned().collect(), models: self.model.into_iter().collect() }
        } else {
            Wanted::Videos(self.video.into_iter().collect())
        };
        let before = global.snapshot().await?;
        let after = restore(&before, self.version, &wanted).await?;
        if after.manifest.version == before.manifest.version {
            return console::print(format!("that is already as in version {}", self.version));
        }
        console::print(format!("version {}: {}", after.manifest.version, after.manifest.change))?;
        for column in &self.columns {
            warn_of_newer_models(&after, column).await?;
            warn_of_lost_values(&before, &after, column).await?;
        }
        status::warn_of_outdated(after).await
    }
}

async fn warn_of_lost_values(before: &Snapshot, after: &Snapshot, column: &str) -> Result<()> {
    // It may have been removed, or be restored because it is damaged.
    if let Ok(old) = before.sidecars(column).await {
        let new = after.sidecars(column).await?;
        let left = |place| new.get(place).map_or(0, |sidecar| sidecar.labelled);
        let lost: i64 = old.iter().map(|(place, sidecar)| (sidecar.labelled - left(place)).max(0)).sum();
        if lost > 0 {
            let version = before.manifest.version;
            tracing::warn!(
                "{lost} frames of '{column}' had no value then, and now have none. Version {version} has them"
            );
        }
    }
    Ok(())
}

async fn warn_of_newer_models(snapshot: &Snapshot, column: &str) -> Result<()> {
    let current = snapshot.current_models().await?;
    for (name, hash) in snapshot.column(column)?.definition.iter().flat_map(|definition| &definition.models) {
        if current.get(name).is_some_and(|model| model.hash != *hash) {
            tracing::warn!(
                "the next label or job will compute '{column}' again with the newest '{name}': to prevent that, restore with --model {name}"
            );
        }
    }
    Ok(())
}
