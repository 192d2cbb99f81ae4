//! What a session is opened with.

use crate::engine::guard::Isolation;
use crate::progress::ProgressListener;
use framelake_infer::Plan;
use framelake_infer::device::Device;
use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    /// A folder, or `s3://bucket/prefix`.
    pub lake: String,
    /// An earlier version to read in place of the newest. The session then cannot write.
    pub version: Option<i64>,
    /// The `host:port` of the scheduler on whose cluster labels, queries and a job's tracking run.
    pub cluster: Option<String>,
    /// The folder of the cluster's credentials. The default is this user's own, made on first use.
    pub credentials: Option<PathBuf>,
    pub device: Device,
    /// The most segments (files of consecutive frames) to label at once. The default follows the number of threads.
    pub max_segments: Option<usize>,
    /// What sorts, joins and aggregates may take before they spill or fail. The default is half of all memory.
    pub memory_bytes: Option<u64>,
    /// How long to wait for a store, a scheduler or executors that are not there.
    pub wait: Duration,
    /// Turns on the crash guard, which labels a segment that may crash or hang in a child process.
    pub isolation: Option<Isolation>,
    pub progress: ProgressListener,
    /// For tests, the CPU stands in for this many GPUs.
    pub cpu_as_gpus: usize,
    /// For tests and benchmarks, the plan (a way to run a model, such as fp16) that a GPU tries first.
    pub first_plan: Option<Plan>,
}

impl Settings {
    /// The defaults: the newest version, in this process, on a GPU if there is one, with no crash guard.
    pub fn new(lake: impl Into<String>) -> Self {
        Self {
            lake: lake.into(),
            version: None,
            cluster: None,
            credentials: None,
            device: Device::Auto,
            max_segments: None,
            memory_bytes: None,
            wait: Duration::from_secs(50),
            isolation: None,
            progress: ProgressListener::default(),
            cpu_as_gpus: 0,
            first_plan: None,
        }
    }
}
