//! Ctrl-C, SIGTERM, and the process's end.

use anyhow::Result;
use std::io::{ErrorKind, Write};
use tokio::signal::unix::{SignalKind, signal};

/// The next Ctrl-C or SIGTERM. From this call on, neither ends the process by itself.
pub fn stop_signal() -> Result<impl Future<Output = SignalKind> + Send + use<>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        }
    })
}

/// Ends the process with the status that a shell gives for the signal.
pub fn die_of(signal: SignalKind) -> ! {
    // SAFETY: it takes no pointer. `exit` would run ONNX Runtime's destructors under running models.
    unsafe { libc::_exit(128 + signal.as_raw_value()) }
}

/// Ends the process likewise, once its results are written.
pub fn exit(status: i32) -> ! {
    let is_lost = std::io::stdout().flush().is_err_and(|error| error.kind() != ErrorKind::BrokenPipe);
    // SAFETY: as above.
    unsafe { libc::_exit(status.max(is_lost.into())) }
}
