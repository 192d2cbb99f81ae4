//! The commit protocol, with optimistic concurrency: a run, which is one command's work on the lake, publishes its
//! files by creating the next version's manifest, only if that is absent.

use super::draft::Draft;
use super::manifest::Manifest;
use super::snapshot::Snapshot;
use super::writer::Writer;
use super::{reserve, versions};
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;

/// How many races a commit may lose. Each means that another writer landed, so only very heavy contention loses this
/// many.
const MAX_RACES: u32 = 200;
/// How often the creation of one manifest is tried while it neither succeeds nor finds a rival's.
const MAX_FAILED_CREATES: u32 = 3;

impl Writer {
    /// Commits what `draft` makes of `base`. If another writer got there first, `draft` is asked
    /// again about the newest version, and fails if its change no longer fits.
    pub async fn commit(
        &self,
        mut base: Arc<Snapshot>,
        mut draft: impl AsyncFnMut(&Snapshot) -> Result<Draft>,
    ) -> Result<Arc<Snapshot>> {
        for race in 0..MAX_RACES {
            base.manifest.check_writable()?;
            ensure!(
                self.started_from >= base.manifest.floor,
                "this run started before the lake's files were last collected: run it again"
            );
            let change = draft(&base).await?;
            if change.is_empty() {
                return Ok(base);
            }
            let next = change.apply(self, &base.manifest).await?;
            let bytes = next.to_bytes()?;
            if self.publish(&next, &bytes).await? {
                versions::write_copy(self.store(), next.version, bytes.clone()).await;
                reserve::ensure_exists(self.store(), bytes.len()).await;
                return Ok(Snapshot::new(self.store().clone(), next));
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=10 * u64::from(race.min(50))))).await;
            base = Snapshot::latest(self.store().clone()).await?;
        }
        bail!("other writers kept committing first: run it again")
    }

    /// Commits `draft` in a run of its own, which writes no data files. `kind` begins the run's id.
    pub async fn change(
        base: &Arc<Snapshot>,
        kind: &str,
        draft: impl AsyncFnMut(&Snapshot) -> Result<Draft>,
    ) -> Result<Arc<Snapshot>> {
        base.check_exists()?;
        Self::run(base, kind, async |writer| writer.commit(base.clone(), draft).await).await
    }

    /// Tries to create the manifest, and returns whether the version became ours. A create that seems to fail may have
    /// landed and lost its reply, so only the run id in the stored manifest decides.
    async fn publish(&self, manifest: &Manifest, bytes: &Bytes) -> Result<bool> {
        let mut outcome = Ok(false);
        for _ in 0..MAX_FAILED_CREATES {
            outcome = self.store().create(&Manifest::path(manifest.version), bytes.clone()).await;
            if let Ok(true) = outcome {
                break;
            }
            let unknown = || format!("it is not known whether version {} landed: see `history`", manifest.version);
            if let Some(stored) = Manifest::read(self.store(), manifest.version).await.with_context(unknown)? {
                return Ok(stored.run_id == manifest.run_id);
            }
        }
        outcome
    }
}
