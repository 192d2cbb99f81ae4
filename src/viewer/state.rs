//! What the viewer's requests share: the lake's versions, what was read from them, and how far measuring has come.

use super::task::TaskSlot;
use crate::display::Reader;
use crate::finetune::Trainer;
use crate::session::Session;
use anyhow::Result;
use framelake_lake::{Snapshot, Store};
use quick_cache::sync::Cache;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

/// The indexes of this many versions stay in memory.
const MAX_SNAPSHOTS: usize = 8;
const READER_MIB: u64 = 256;

pub struct ViewerState {
    pub session: Session,
    pub reader: Reader,
    /// Requests for a whole column's figures take turns, so that no video is tracked twice.
    pub measuring: tokio::sync::Mutex<()>,
    /// How many videos the request whose turn it is has yet to measure.
    pub videos_left: AtomicUsize,
    pub task: TaskSlot,
    /// No request can change how a fine-tuning is started.
    pub trainer: Trainer,
    store: Arc<Store>,
    snapshots: Cache<i64, Arc<Snapshot>>,
}

impl ViewerState {
    pub async fn open(session: &Session, trainer: Trainer) -> Result<Self> {
        let snapshot = session.snapshot().await?;
        snapshot.check_exists()?;
        Ok(Self {
            session: session.clone(),
            reader: Reader::new(READER_MIB),
            measuring: tokio::sync::Mutex::default(),
            videos_left: AtomicUsize::new(0),
            task: TaskSlot::default(),
            trainer,
            store: snapshot.store.clone(),
            snapshots: Cache::new(MAX_SNAPSHOTS),
        })
    }

    /// The lake's newest version, or the one that the session is held to.
    pub async fn newest(&self) -> Result<Arc<Snapshot>> {
        let latest = Snapshot::latest(self.store.clone()).await?;
        match self.session.settings().version {
            Some(version) => latest.at(version).await,
            None => Ok(latest),
        }
    }

    /// One version, whose index is then kept. Each request names its version, so that a page never mixes two.
    pub async fn snapshot(&self, version: i64) -> Result<Arc<Snapshot>> {
        self.snapshots.get_or_insert_async(&version, async { self.newest().await?.at(version).await }).await
    }
}
