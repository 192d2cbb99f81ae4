//! `framelake verify`, which checks the lake's files against their hashes, and can repair some damage. A manifest is
//! the file that lists one version's contents.

use super::console;
use crate::session::{Session, Verified};
use anyhow::{Result, ensure};
use framelake_analysis::messages::describe;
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
    pub async fn run(self, session: &Session) -> Result<()> {
        if self.repair {
            for version in session.repair_manifests().await? {
                console::print(format!("brought back the manifest of version {version} from its copy"))?;
            }
        }
        let verified = session.verify(self.current).await?;
        let Verified { snapshot, oldest, verification } = &verified;
        verification.problems.iter().try_for_each(|problem| console::print(describe(problem)))?;
        let newest = snapshot.manifest.version;
        let files = verification.files;
        let bytes = DecimalBytes(verification.bytes as u64);
        let problems = verification.problems.len();
        console::print(format!(
            "checked {files} file(s), {bytes}, of versions {oldest} to {newest}: {problems} problem(s)"
        ))?;
        if self.repair {
            for (column, frames) in session.drop_damaged(&verified).await? {
                console::print(format!("dropped {frames} frames of '{column}': label it again"))?;
            }
        }
        let is_current_sound = verification.only_in_old_versions == problems;
        let note = if is_current_sound { ", but only in old versions, which gc can give up" } else { "" };
        ensure!(problems == 0, "{problems} file(s) are missing or damaged{note}");
        Ok(())
    }
}
