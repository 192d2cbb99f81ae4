//! `framelake history`, which lists the lake's versions. Each commit makes one, and garbage collection gives up those
//! below the floor, which is the oldest version kept.

use super::output::{self, Format};
use crate::session::Session;
use anyhow::{Result, ensure};
use datafusion::physical_plan::memory::MemoryStream;
use framelake_lake::{Manifest, rows};
use serde::{Deserialize, Serialize};

#[derive(clap::Args)]
pub struct History {
    /// How many of the newest versions to list
    #[arg(long, default_value_t = 50)]
    limit: usize,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

/// One row of the printed history.
#[derive(Serialize, Deserialize)]
struct VersionRow {
    version: i64,
    time: String,
    /// Whether the version can still be read and restored.
    kept: bool,
    change: String,
}

impl History {
    pub async fn run(self, session: &Session) -> Result<()> {
        ensure!(self.format.is_text(), "the history is printed as a table, csv or json");
        let (snapshot, manifests) = session.history(self.limit).await?;
        let Manifest { version, floor, .. } = snapshot.manifest;
        let row = |manifest: Manifest| VersionRow {
            version: manifest.version,
            time: manifest.time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            kept: manifest.version >= floor,
            change: if manifest.change.is_empty() { manifest.run_id } else { manifest.change },
        };
        let batch = rows::to_batch(&manifests.into_iter().map(row).collect::<Vec<_>>())?;
        output::print(Box::pin(MemoryStream::try_new(vec![batch.clone()], batch.schema(), None)?), self.format).await?;
        if version as usize > self.limit {
            tracing::info!("--limit {version} lists them all");
        }
        Ok(())
    }
}
