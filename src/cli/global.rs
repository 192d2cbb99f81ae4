//! The options that every command takes, and the session that they stand for.
//!
//! The lake holds videos, labels and models. A segment is a file of consecutive frames of one video, and the unit of
//! work in labelling. A plan is one way to run a model on a GPU, such as in half precision.

use super::{console, events, progress_bars};
use crate::engine::guard::Isolation;
use crate::session::{Session, Settings};
use clap::Args;
use framelake_infer::Plan;
use framelake_infer::device::Device;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// A folder, or s3://bucket/prefix
    #[arg(long, global = true, env = "FRAMELAKE_LAKE", default_value = "./lake")]
    pub lake: String,
    /// Run `label`, `sql` and a job's labels and tracks on this scheduler's cluster
    #[arg(long, global = true, env = "FRAMELAKE_CLUSTER", value_name = "HOST:PORT")]
    pub cluster: Option<String>,
    /// Where models run. With auto, that is the GPU if there is one
    #[arg(long, global = true, env = "FRAMELAKE_DEVICE", value_enum, default_value = "auto")]
    pub device: Device,
    /// Cores to use [default: all]
    #[arg(long, global = true, env = "FRAMELAKE_THREADS")]
    pub threads: Option<NonZeroUsize>,
    /// The most segments to label at once, each of up to 32 MiB [default: 12, and 2 for each thread]
    #[arg(long, global = true, env = "FRAMELAKE_MAX_SEGMENTS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_segments: Option<u16>,
    /// The cluster's credentials [default: this user's own, made on first use]
    #[arg(long, global = true, env = "FRAMELAKE_CREDENTIALS", value_name = "FOLDER")]
    pub credentials: Option<PathBuf>,
    /// Read this version from `history`, with sql, status, export or report
    #[arg(long, global = true, value_name = "VERSION")]
    pub at: Option<i64>,
    /// How long to wait for a store, a scheduler or executors that are not there
    #[arg(long, global = true, env = "FRAMELAKE_WAIT", default_value = "50s", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub wait: Duration,
    /// The longest that labelling one segment may take before it counts as hung
    #[arg(long, global = true, env = "FRAMELAKE_SEGMENT_TIMEOUT", default_value = "1h", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub segment_timeout: Duration,
    /// What a process's sorts, joins and aggregates may take before they spill to disk or fail [default: half of all]
    #[arg(long, global = true, env = "FRAMELAKE_MEMORY_MIB", value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub memory_mib: Option<u32>,
    /// The format of the logs and errors on stderr
    #[arg(long, global = true, env = "FRAMELAKE_LOG_FORMAT", value_enum, default_value = "text")]
    pub log_format: console::Style,
    /// For the Python package: send progress and results to stderr as JSON, and end when that pipe closes
    #[arg(long, global = true, hide = true)]
    pub events: bool,
    /// For tests: the CPU stands in for this many GPUs
    #[arg(long, global = true, hide = true, env = "FRAMELAKE_CPU_AS_GPUS", default_value_t = 0)]
    pub cpu_as_gpus: usize,
    /// For tests and benchmarks: the plan that a GPU tries first, however short the job is
    #[arg(long, global = true, hide = true, env = "FRAMELAKE_PLAN", value_enum, ignore_case = true)]
    pub first_plan: Option<Plan>,
}

impl Global {
    /// The session for these options. The thread pool must be set up first, since the session's limits follow its size.
    pub fn session(&self) -> Session {
        Session::new(Settings {
            lake: self.lake.clone(),
            version: self.at,
            cluster: self.cluster.clone().filter(|address| !address.is_empty()),
            credentials: self.credentials.clone(),
            device: self.device,
            max_segments: self.max_segments.map(usize::from),
            memory_bytes: self.memory_mib.map(|mib| u64::from(mib) << 20),
            wait: self.wait,
            isolation: Some(self.isolation()),
            progress: if self.events { events::listener() } else { progress_bars::listener() },
            cpu_as_gpus: self.cpu_as_gpus,
            first_plan: self.first_plan,
        })
    }

    /// How to start the child process in which a segment (a file of consecutive frames) that may crash is labelled. The
    /// child is this program, with the same options.
    fn isolation(&self) -> Isolation {
        let arguments = [
            "isolated-segment".into(),
            format!("--lake={}", self.lake),
            format!("--device={}", self.device),
            format!("--threads={}", rayon::current_num_threads()),
            format!("--wait={}ms", self.wait.as_millis()),
            format!("--log-format={}", self.log_format),
        ];
        // This path still means the running program after an upgrade has replaced its file.
        let program = "/proc/self/exe".into();
        Isolation { program, arguments: arguments.map(Into::into).into(), timeout: self.segment_timeout }
    }
}
