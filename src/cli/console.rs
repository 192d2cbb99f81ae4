//! The terminal: results on stdout, and logs and errors on stderr, all of which must not tear a progress bar.

use crate::session::Error;
use framelake_analysis::messages::describe;
use indicatif::MultiProgress;
use std::io::{ErrorKind, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use tracing_subscriber::EnvFilter;

/// All progress bars, which output must suspend while it writes.
pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Stderr, with any bar taken down while a line is written.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        BARS.suspend(|| std::io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Whether logs, or a job's summary, are written as text or as JSON.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    Text,
    Json,
}

impl std::fmt::Display for Style {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Json { "json" } else { "text" })
    }
}

static LOGS_ARE_JSON: AtomicBool = AtomicBool::new(false);

/// Sends logs to stderr, filtered by `FRAMELAKE_LOG`.
pub fn start_logging(style: Style) {
    let filter = std::env::var("FRAMELAKE_LOG")
        .unwrap_or("framelake=info,ballista_scheduler=warn,ballista_executor=warn".into());
    let logs = tracing_subscriber::fmt().with_env_filter(EnvFilter::new(filter)).with_writer(|| AboveBars);
    LOGS_ARE_JSON.store(style == Style::Json, Ordering::Relaxed);
    match style {
        Style::Text => logs.with_ansi(false).with_target(false).without_time().init(),
        Style::Json => logs.json().flatten_event(true).init(),
    }
}

/// Prints an error on stderr, in the style of the logs. No log filter hides it.
pub fn report(error: &anyhow::Error) {
    let message = describe(error);
    let now = framelake_lake::entries::now();
    let line = if LOGS_ARE_JSON.load(Ordering::Relaxed) {
        serde_json::json!({ "timestamp": now, "level": "ERROR", "message": message, "kind": kind(error), "target": "framelake" }).to_string()
    } else {
        format!("error: {message}")
    };
    // With stderr gone there is no one left to tell.
    let _ = AboveBars.write_all(format!("{line}\n").as_bytes());
}

/// The name of an error's type, for programs that read the logs.
fn kind(error: &anyhow::Error) -> &'static str {
    match error.downcast_ref() {
        Some(Error::Store(_)) => "store",
        Some(Error::ModelRuntime(_) | Error::Hung(_)) => "device",
        Some(Error::NoVideoMatches(_)) => "no video",
        Some(Error::Conflict(_)) => "conflict",
        _ => "other",
    }
}

/// A writer for stdout. When its reader has seen enough, as `head` does, the rest is dropped quietly, and the exit
/// status still says how the command went.
pub struct Results;

static READER_LEFT: AtomicBool = AtomicBool::new(false);

impl Results {
    /// Whether anyone still reads stdout.
    pub fn are_wanted() -> bool {
        !READER_LEFT.load(Ordering::Relaxed)
    }
}

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        match BARS.suspend(|| std::io::stdout().write_all(bytes)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => READER_LEFT.store(true, Ordering::Relaxed),
            written => written?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout()
            .flush()
            .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }
}

/// Prints whole lines of results.
pub fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    Ok(Results.write_all(format!("{text}\n").as_bytes())?)
}
