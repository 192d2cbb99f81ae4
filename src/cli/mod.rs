//! The command line. Each command's file parses its arguments, calls the session and prints. Results go to stdout, and
//! all else to stderr.
//!
//! The lake is the folder or bucket that holds videos, labels and models. A shot is one video of a shattered pellet,
//! and a card is the TOML file that describes a model.

mod arrays;
mod console;
mod correct;
mod demo;
mod doctor;
mod events;
mod examples;
mod executor;
mod export;
mod finetune;
mod gc;
mod global;
mod history;
mod import;
mod ingest;
mod isolated;
mod label;
mod model;
mod output;
mod parsers;
mod profile;
mod progress_bars;
mod remove;
mod report;
mod restore;
mod run;
mod scheduler;
mod set;
mod shell;
mod signals;
mod simulate;
mod sql;
mod status;
mod tune;
mod verify;
mod view;

use crate::cluster::Credentials;
use crate::functions;
use crate::session::{self, Session};
use anyhow::{Result, anyhow, ensure};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use global::Global;
use std::path::PathBuf;

/// Camera files in, masks as a column, sizes and speeds out of SQL
#[derive(Parser)]
#[command(version, after_help = examples::FIRST_STEPS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

// The subcommands. Their doc comments are the help text.
#[derive(Subcommand)]
enum Command {
    /// Simulate a small campaign, label it and write its report
    Demo(demo::Demo),
    /// Store camera files as videos, and create the lake if need be
    Ingest(ingest::Ingest),
    /// Change videos' calibration, shot data, region of interest or frames to measure
    Set(set::Set),
    /// Manage the lake's models
    #[command(subcommand)]
    Model(model::Model),
    /// Find a segmenter's best thresholds and minimum areas on frames with true masks, and write a new card
    Tune(tune::Tune),
    /// Adapt a fast model to a few labelled frames, or distil a slow one, and add it to the lake
    Finetune(finetune::Finetune),
    /// Compute a column of frames from a SQL expression
    Label(label::Label),
    /// Run a query, or open a shell
    Sql(sql::Sql),
    /// Look at shots, frames and distributions in a browser, and decide what counts
    View(view::View),
    /// Write an HTML page with the shots' distributions, masks and tracks, or with training curves
    Report(report::Report),
    /// Show the videos, the models, and how complete and current each column is
    Status,
    /// Write a column as PNG files, run-length text or COCO
    Export(export::Export),
    /// Read labels into a column: masks from PNG files or run-length text, boxes from COCO, or circles
    Import(import::Import),
    /// Replace single masks or boxes of a column, in a way that outlasts labelling it again
    Correct(correct::Correct),
    /// Write a simulated film of a shattered pellet or of a wall in infrared, with its true labels
    Simulate(simulate::Simulate),
    /// Run a job file: ingest what is new, label, track, check, and write tables and the report
    Run(run::Run),
    /// List the lake's versions, newest first
    History(history::History),
    /// Bring back columns, models or videos from an earlier version
    Restore(restore::Restore),
    /// Take videos, columns or models out of the lake
    #[command(subcommand)]
    Remove(remove::Remove),
    /// Check every file of the lake against its hash
    Verify(verify::Verify),
    /// Find the files that no kept version needs, and with --delete, delete them
    Gc(gc::Gc),
    /// Make the credentials that a cluster's hosts share
    Credentials {
        /// A new folder
        folder: PathBuf,
    },
    /// Run a cluster's scheduler
    Scheduler(scheduler::Scheduler),
    /// Run one of a cluster's executors
    Executor(executor::Executor),
    /// Ask a scheduler or an executor whether it is alive
    Probe {
        #[arg(value_name = "HOST:PORT")]
        address: String,
        /// Ask instead whether it can take work
        #[arg(long)]
        ready: bool,
    },
    /// Check ONNX Runtime, the devices, ffmpeg and the lake
    Doctor,
    /// Print the reference of the SQL functions
    Functions,
    /// Print the script that completes commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// For the Python package: exchange frames, masks and tensors as Arrow streams
    #[command(subcommand, hide = true)]
    Arrays(arrays::Arrays),
    /// Label one segment (a file of frames) as a child process, so that a crash spares the parent
    #[command(hide = true)]
    IsolatedSegment,
}

/// Runs the command, and exits with 0, with 3 for a job that finished with failures, or with 1 for any other error.
pub fn main() -> ! {
    let parsed = Cli::from_arg_matches(&examples::add_to(Cli::command()).get_matches());
    let Cli { command, global } = parsed.unwrap_or_else(|error| error.exit());
    console::start_logging(global.log_format);
    if global.events {
        events::start();
    }
    let Err(error) = start(command, &global) else { signals::exit(0) };
    match error.downcast_ref() {
        Some(hang @ session::Error::Hung(_)) => {
            console::report(&anyhow!("{hang}, so this process stops. Finished work is kept"))
        }
        _ => console::report(&error),
    }
    signals::exit(if error.is::<run::Failures>() { 3 } else { 1 })
}

/// Sets up the thread pools, and runs the command in a new session.
fn start(command: Command, global: &Global) -> Result<()> {
    let only_reads = matches!(
        command,
        Command::Sql(_)
            | Command::Status
            | Command::Export(_)
            | Command::Report(_)
            | Command::View(_)
            | Command::Model(model::Model::Graph { .. })
            | Command::Arrays(arrays::Arrays::Frames { .. })
    );
    ensure!(
        only_reads || global.at.is_none(),
        "--at goes with sql, status, export, report and view. To go back, use `framelake restore`"
    );
    rayon::ThreadPoolBuilder::new().num_threads(global.threads.map_or(0, usize::from)).build_global()?;
    // Planning recurses over the query, with large frames in a development build.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(rayon::current_num_threads())
        .thread_stack_size(16 << 20)
        // A burst of small reads leaves hundreds of threads, each with a heap of its own. They take
        // turns, so at the usual 10 seconds none would ever be idle for long enough to end.
        .thread_keep_alive(std::time::Duration::from_millis(20))
        .enable_all()
        .build()?;
    let session = global.session();
    let outcome = runtime.block_on(command.run(&session));
    // After a failure, work in progress is of no use, and all that is stored is whole. Shutting the runtime down would
    // detach its threads, which can crash in glibc if one is ending just then.
    std::mem::forget(runtime);
    // Unloading models from a GPU that has failed could abort or block before the error is printed.
    std::mem::forget(session);
    outcome
}

impl Command {
    async fn run(self, session: &Session) -> Result<()> {
        // These long commands end at once on a signal. `_scratch` is the folder of their temporary files, which is
        // deleted on that signal or when the command returns.
        let _scratch = matches!(self, Self::Ingest(_) | Self::Label(_) | Self::Run(_) | Self::Finetune(_))
            .then(signals::exit_on_signal)
            .transpose()?;
        match self {
            Self::Demo(command) => command.run(),
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "framelake", &mut console::Results);
                Ok(())
            }
            Self::Ingest(command) => command.run(session).await,
            Self::Set(command) => command.run(session).await,
            Self::Correct(command) => command.run(session).await,
            Self::Report(command) => command.run(session).await,
            Self::View(command) => command.run(session).await,
            Self::Model(command) => command.run(session).await,
            Self::Finetune(command) => command.run(session).await,
            Self::Tune(command) => command.run(session).await,
            Self::Label(command) => command.run(session).await,
            Self::Sql(command) => command.run(session).await,
            Self::Status => status::run(session).await,
            Self::Export(command) => command.run(session).await,
            Self::Import(command) => command.run(session).await,
            Self::Simulate(command) => command.run(session),
            Self::Run(command) => command.run(session).await,
            Self::History(command) => command.run(session).await,
            Self::Restore(command) => command.run(session).await,
            Self::Remove(command) => command.run(session).await,
            Self::Verify(command) => command.run(session).await,
            Self::Gc(command) => command.run(session).await,
            Self::Credentials { folder } => {
                Credentials::create(&folder)?;
                console::print(format!("wrote ca.crt, tls.crt and tls.key to {}", folder.display()))
            }
            Self::Probe { address, ready } => Ok(session.probe(&address, ready).await?),
            Self::Arrays(command) => command.run(session).await,
            Self::IsolatedSegment => isolated::run(session).await,
            Self::Scheduler(command) => command.run(session).await,
            Self::Executor(command) => command.run(session).await,
            Self::Doctor => doctor::run(session).await,
            Self::Functions => console::print(functions::reference().trim_end()),
        }
    }
}
