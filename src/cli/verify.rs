use super::{Global, console};
use anyhow::{Result, ensure};
use framelake_analysis::words::describe;
use framelake_lake::verify::{repair, verify};
use framelake_lake::versions;
use indicatif::DecimalBytes;

#[derive(clap::Args)]
pub struct Verify {
    /// Check only the newest version, and not all that are kept
    #[arg(long)]
    current: bool,
    /// Bring back lost manifests from their copies, and drop the damaged values that `label` can compute again
    #[arg(long)]
    repair: bool,
}

impl Verify {
    pub async fn run(self, global: &Global) -> Result<()> {
        if self.repair {
            for version in versions::repair(&*global.store(false)?).await? {
                console::print(format!("brought back the manifest of version {version} from its copy"))?;
            }
        }
        let snapshot = global.snapshot().await?;
        let newest = snapshot.manifest.version;
        let oldest = if self.current { newest } else { snapshot.manifest.oldest_kept() };
        let bar = console::byte_progress();
        let verdict = verify(&snapshot, oldest, |done, total| {
            bar.set_length(total);
            bar.set_position(done)
        })
        .await?;
        drop(bar);
        verdict.problems.iter().try_for_each(|problem| console::print(describe(problem)))?;
        let (files, bytes, problems) = (verdict.files, DecimalBytes(verdict.bytes as u64), verdict.problems.len());
        console::print(format!(
            "checked {files} file(s), {bytes}, of versions {oldest} to {newest}: {problems} problem(s)"
        ))?;
        if self.repair {
            for (column, frames) in repair(&snapshot, &verdict).await? {
                console::print(format!("dropped {frames} frames of '{column}': label it again"))?;
            }
        }
        let is_current_sound = verdict.only_in_old_versions == problems;
        let note = if is_current_sound { ", but only in old versions, which gc can give up" } else { "" };
        ensure!(problems == 0, "{problems} file(s) are missing or damaged{note}");
        Ok(())
    }
}
