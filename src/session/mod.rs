//! [`Session`], the one way into the library. The command line, jobs and servers all call it.
//!
//! A session owns its lake, device, caches, limits, progress events and cancellation, so several can share a process.
//! Each file here adds the methods for one area. They need a multi-threaded Tokio runtime.
//!
//! The lake holds videos, labels and models, and a snapshot is one version of it. A segment is a file of consecutive
//! frames of one video, and the unit of work in labelling.

mod drafting;
mod error;
mod jobs;
mod labels;
mod models;
mod queries;
mod servers;
mod settings;
mod tuning;
mod versions;
mod videos;

pub use drafting::{DraftRequest, DraftedModel};
pub use error::{Error, Result};
pub use labels::ExportRequest;
pub use models::{AddedModel, Int8Ranges, ModelComparison, SampleRequest};
pub use queries::{LakeStatus, SqlContext, WrittenReport};
pub use settings::Settings;
pub use tuning::{TuneRequest, TunedCard};
pub use versions::{Collected, Removal, Restored, Verified};
pub use videos::{AppliedSheet, IngestRequest, SETTABLE_COLUMNS, VideoEdit};

use crate::cluster::client::Client;
use crate::cluster::{Credentials, Member};
use crate::engine::{Cluster, Engine, Resources};
use crate::model::ModelRuntime;
use crate::progress::{Activity, Progress, ProgressListener};
use framelake_infer::DeviceContext;
use framelake_infer::device::Device;
use framelake_lake::{Snapshot, Store};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// One user's work on one lake. Clones share everything, so one clone can cancel another's work.
#[derive(Clone)]
pub struct Session {
    settings: Arc<Settings>,
    resources: Arc<Resources>,
    progress: ProgressListener,
    cancellation: CancellationToken,
}

impl Session {
    /// Makes a session. Nothing is opened or started until a method needs it.
    pub fn new(settings: Settings) -> Self {
        let device = DeviceContext::new(settings.device, settings.cpu_as_gpus);
        let models = ModelRuntime::new(device, settings.first_plan);
        let resources =
            Resources::new(models, settings.memory_bytes, settings.max_segments, settings.isolation.clone());
        let progress = settings.progress.clone();
        Self { settings: Arc::new(settings), resources, progress, cancellation: CancellationToken::new() }
    }

    /// A session for one task, which has a listener of its own and can be cancelled alone. It shares all else.
    pub fn child(&self, progress: ProgressListener) -> Self {
        Self { progress, cancellation: self.cancellation.child_token(), ..self.clone() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Ends this session's work with [`Error::Cancelled`], now and from now on, and has its servers stop.
    ///
    /// The lake stays whole, as after a crash, and a new session reuses what a label had finished. A segment that is
    /// already being computed runs to its end in the background.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Waits until the session is cancelled.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// The version of the lake that the settings name, which by default is the newest.
    pub async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.cancellable(self.open()).await
    }

    /// Starts the device if need be, and says which it is.
    pub fn start_device(&self) -> Result<Device> {
        Ok(self.resources.models.start_device()?)
    }

    /// The number of frames that this session has put through models in this process.
    pub fn frames_run(&self) -> u64 {
        self.resources.models.device.frames_run()
    }

    /// Announces a task to the session's listener.
    pub fn start_task(&self, activity: Activity) -> Progress {
        self.progress.start(activity)
    }

    /// Awaits `work` until the session is cancelled or a segment hangs, and gives its error a type.
    async fn cancellable<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancellation.cancelled() => Err(Error::Cancelled),
            outcome = self.until_hang(work) => outcome,
        }
    }

    /// Awaits `work` unless a segment hangs, and gives its error a type. `work` must watch for cancellation itself.
    async fn until_hang<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> Result<T> {
        let Some(guard) = &self.resources.guard else { return Ok(Box::pin(work).await?) };
        tokio::select! {
            biased;
            segment = guard.hang() => Err(Error::Hung(segment.into())),
            outcome = Box::pin(work) => Ok(outcome?),
        }
    }

    /// Opens the lake's storage. With `create`, the lake need not exist yet.
    fn store(&self, create: bool) -> anyhow::Result<Arc<Store>> {
        Store::open(&self.settings.lake, create, self.settings.wait)
    }

    /// Opens the version to read: the one that the settings name, or else the newest.
    async fn open(&self) -> anyhow::Result<Arc<Snapshot>> {
        let latest = Snapshot::latest(self.store(false)?).await?;
        match self.settings.version {
            Some(version) => latest.at(version).await,
            None => Ok(latest),
        }
    }

    /// Opens the newest version, to write on top of. With `create`, this may be the lake's first write.
    async fn open_to_write(&self, create: bool) -> anyhow::Result<Arc<Snapshot>> {
        if let Some(version) = self.settings.version {
            anyhow::bail!("this session reads version {version}, so it cannot change the lake");
        }
        Snapshot::latest(self.store(create)?).await
    }

    fn credentials(&self) -> anyhow::Result<Credentials> {
        Credentials::open(self.settings.credentials.as_deref())
    }

    fn cluster_member(&self, store: Arc<Store>) -> anyhow::Result<Member> {
        Ok(Member { resources: self.resources.clone(), store, credentials: self.credentials()? })
    }

    /// The cluster that the settings name. With none, a GPU that they name must work in this process.
    fn cluster(&self, snapshot: &Snapshot) -> anyhow::Result<Option<Arc<dyn Cluster>>> {
        let Some(address) = self.settings.cluster.clone() else {
            if matches!(self.settings.device, Device::Cuda | Device::Tensorrt) {
                self.resources.models.start_device()?;
            }
            return Ok(None);
        };
        let member = self.cluster_member(snapshot.store.clone())?;
        Ok(Some(Arc::new(Client { member, address, patience: self.settings.wait })))
    }

    /// An engine that runs on the cluster, if the settings name one.
    async fn engine(&self, snapshot: &Arc<Snapshot>) -> anyhow::Result<Engine> {
        Engine::new(self.resources.clone(), snapshot.clone(), self.cluster(snapshot)?).await
    }

    /// An engine that runs in this process.
    async fn embedded_engine(&self, snapshot: &Arc<Snapshot>) -> anyhow::Result<Engine> {
        Engine::new(self.resources.clone(), snapshot.clone(), None).await
    }
}
