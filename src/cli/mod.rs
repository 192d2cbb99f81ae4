//! The command line. Each command's file parses, calls and prints. Results go to stdout, and all
//! else to stderr.

mod console;
mod correct;
mod doctor;
mod executor;
mod export;
mod import;
mod ingest;
mod label;
mod model;
mod output;
mod report;
mod scheduler;
mod set;
mod shell;
mod simulate;
mod sql;
mod status;

use crate::cluster::{self, Credentials, Member};
use crate::engine::Engine;
use crate::functions;
use crate::lake::{Snapshot, Store};
use crate::model::device::{self, Device};
use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

/// Camera files in, masks as a column, sizes and speeds out of SQL
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// A folder, or s3://bucket/prefix
    #[arg(long, global = true, env = "FRAMELAKE_LAKE", default_value = "./lake")]
    lake: String,
    /// Run `label` and `sql` on this scheduler's cluster
    #[arg(long, global = true, env = "FRAMELAKE_CLUSTER", value_name = "HOST:PORT")]
    cluster: Option<String>,
    /// Where models run. With auto, that is the GPU if there is one
    #[arg(long, global = true, value_enum, default_value = "auto")]
    device: Device,
    /// Cores to use [default: all]
    #[arg(long, global = true, env = "FRAMELAKE_THREADS")]
    threads: Option<NonZeroUsize>,
    /// The cluster's credentials [default: this user's own, made on first use]
    #[arg(long, global = true, env = "FRAMELAKE_CREDENTIALS", value_name = "FOLDER")]
    credentials: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Store camera files as videos, and create the lake if need be
    Ingest(ingest::Ingest),
    /// Change videos' calibration, shot data, region of interest or frames to measure
    Set(set::Set),
    /// Manage the lake's models
    #[command(subcommand)]
    Model(model::Model),
    /// Compute a column of frames from a SQL expression
    Label(label::Label),
    /// Run a query, or open a shell
    Sql(sql::Sql),
    /// Write an HTML page with the shots' distributions, masks and tracks
    Report(report::Report),
    /// Show the videos, the models, and how complete and current each column is
    Status,
    /// Write a column as PNG files or run-length text
    Export(export::Export),
    /// Read masks from PNG files or run-length text into a column
    Import(import::Import),
    /// Replace single masks of a column, in a way that outlasts labelling it again
    Correct(correct::Correct),
    /// Write a simulated shattered-pellet film, with its true masks and fragments
    Simulate(simulate::Simulate),
    /// Run a cluster's scheduler
    Scheduler(scheduler::Scheduler),
    /// Run one of a cluster's executors
    Executor(executor::Executor),
    /// Check ONNX Runtime, the devices, ffmpeg and the lake
    Doctor,
    /// Print the reference of the SQL functions
    Functions,
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    console::start_logging();
    match start(command, &global) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::report(&error);
            ExitCode::FAILURE
        }
    }
}

fn start(command: Command, global: &Global) -> Result<()> {
    device::request(global.device);
    rayon::ThreadPoolBuilder::new().num_threads(global.threads.map_or(0, usize::from)).build_global()?;
    // Planning recurses over the query, with large frames in a development build.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(rayon::current_num_threads())
        .thread_stack_size(16 << 20)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command.run(global));
    // After a failure, work in progress is of no use, and all that is stored is whole.
    runtime.shutdown_background();
    outcome
}

impl Command {
    async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Ingest(command) => command.run(global).await,
            Self::Set(command) => command.run(global).await,
            Self::Correct(command) => command.run(global).await,
            Self::Report(command) => command.run(global).await,
            Self::Model(command) => command.run(global).await,
            Self::Label(command) => command.run(global).await,
            Self::Sql(command) => command.run(global).await,
            Self::Status => status::run(global).await,
            Self::Export(command) => command.run(global).await,
            Self::Import(command) => command.run(global).await,
            Self::Simulate(command) => command.run(),
            Self::Scheduler(command) => command.run(global).await,
            Self::Executor(command) => command.run(global).await,
            Self::Doctor => doctor::run(global).await,
            Self::Functions => console::print(functions::reference().trim_end()),
        }
    }
}

impl Global {
    async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Snapshot::latest(Store::open(&self.lake, false)?).await
    }

    /// For the commands that may be a lake's first.
    async fn snapshot_to_extend(&self) -> Result<Arc<Snapshot>> {
        Snapshot::latest(Store::open(&self.lake, true)?).await
    }

    /// An engine that runs where the options say, once that place is ready.
    async fn engine(&self) -> Result<Engine> {
        let snapshot = self.snapshot().await?;
        let session = match self.cluster.as_deref().filter(|address| !address.is_empty()) {
            Some(address) => Some(cluster::client::connect(&self.member(snapshot.store.clone())?, address).await?),
            None if matches!(self.device, Device::Cuda | Device::Tensorrt) => device::current().map(|_| None)?,
            None => None,
        };
        Engine::new(snapshot, session).await
    }

    fn member(&self, store: Arc<Store>) -> Result<Member> {
        Ok(Member { store, credentials: Credentials::open(self.credentials.as_deref())? })
    }

    /// A server may start before its lake exists.
    fn server(&self, bind: IpAddr) -> Result<Member> {
        ensure!(
            bind.is_loopback() || self.credentials.is_some(),
            "listening on {bind}, beyond this machine, needs --credentials that all hosts share"
        );
        self.member(Store::open(&self.lake, true)?)
    }
}

fn positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_normal() && *number > 0.0)
        .ok_or("it must be a number above 0, such as 0.25".into())
}
