//! The hidden command `framelake isolated-segment`. The crash guard starts it as a child process to label a segment (a
//! file of consecutive frames) that may crash or hang, so that the parent survives.

use super::console;
use super::signals::{StopSignals, die_of};
use crate::session::Session;
use anyhow::{Context, Result};
use framelake_analysis::messages::describe;
use tokio::signal::unix::SignalKind;

/// Labels the segment that a line on stdin describes. An error also goes to stdout, by which the parent tells it from a
/// crash.
pub async fn run(session: &Session) -> Result<()> {
    // A supervisor may signal every process of an executor that is to drain, and that must not kill this one.
    drop(StopSignals::listen()?);
    let request = std::io::stdin().lines().next().context("there is no request")??;
    // The parent holds stdin open, so its end means that no one waits any more.
    std::thread::spawn(|| {
        std::io::stdin().lines().count();
        die_of(SignalKind::hangup())
    });
    if let Err(error) = session.label_isolated(&request).await {
        let error = error.into();
        console::print(describe(&error))?;
        return Err(error);
    }
    Ok(())
}
