//! Ctrl-C, SIGTERM, and the process's end. Nothing outside the command line handles a signal or exits.

use super::console;
use crate::session::Session;
use anyhow::Result;
use std::io::{ErrorKind, Write};
use tempfile::TempDir;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The stream of Ctrl-Cs and SIGTERMs. Once one has been made, neither signal ends the process by itself.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub fn listen() -> Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.interrupt.recv() => SignalKind::interrupt(),
            _ = self.terminate.recv() => SignalKind::terminate(),
        }
    }
}

/// For servers: the first signal cancels the session, so that it drains, and the second ends the process.
pub fn cancel_on_signal(session: &Session) -> Result<()> {
    let mut signals = StopSignals::listen()?;
    let session = session.clone();
    tokio::spawn(async move {
        signals.next().await;
        session.cancel();
        die_of(signals.next().await)
    });
    Ok(())
}

/// For long commands: a signal ends the process at once, and deletes the returned folder of all its temporary files.
///
/// The first process of a container would ignore a signal that it does not handle. A cluster cancels the job when its
/// client's connection closes.
pub fn exit_on_signal() -> Result<TempDir> {
    let mut signals = StopSignals::listen()?;
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().to_owned();
    tempfile::env::override_temp_dir(&path).expect("a process runs one command");
    tokio::spawn(async move {
        let signal = signals.next().await;
        console::report(&anyhow::anyhow!("interrupted: running this again reuses what was finished"));
        // Work goes on meanwhile, so some files may stay.
        let _ = std::fs::remove_dir_all(path);
        die_of(signal)
    });
    Ok(scratch)
}

/// Sends this process a SIGTERM, which its command then handles as any other.
pub fn terminate() {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
}

/// Ends the process with the status that a shell gives for the signal.
pub fn die_of(signal: SignalKind) -> ! {
    exit_at_once(128 + signal.as_raw_value())
}

/// Ends the process once its results are written. The status is at least 1 if they could not be.
pub fn exit(status: i32) -> ! {
    let is_lost = std::io::stdout().flush().is_err_and(|error| error.kind() != ErrorKind::BrokenPipe);
    exit_at_once(status.max(is_lost.into()))
}

/// Ends the process with no clean-up. The C library's `exit` would run ONNX Runtime's destructors under models that are
/// still running.
fn exit_at_once(status: i32) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(status) }
}
