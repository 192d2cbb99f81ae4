//! The child process in which a suspect segment runs.

use super::{Global, console};
use crate::engine::guard::{self, Guard};
use crate::engine::work::LabelTask;
use crate::signals::{die_of, stop_signal};
use anyhow::{Context, Result};
use framelake_analysis::words::describe;

pub fn install_guard(global: &Global) {
    let arguments = [
        "isolated-segment".into(),
        format!("--lake={}", global.lake),
        format!("--device={}", global.device),
        format!("--threads={}", rayon::current_num_threads()),
        format!("--wait={}ms", global.wait.as_millis()),
        format!("--log-format={}", global.log_format),
    ];
    guard::install(Guard { arguments: arguments.map(Into::into).into(), timeout: global.segment_timeout });
}

pub async fn run(global: &Global) -> Result<()> {
    // A supervisor may signal every process of an executor that is to drain, and that is no crash.
    drop(stop_signal()?);
    let request = std::io::stdin().lines().next().context("there is no request")??;
    // The parent holds stdin open, so its end means that no one waits any more.
    std::thread::spawn(|| {
        std::io::stdin().lines().count();
        die_of(tokio::signal::unix::SignalKind::hangup())
    });
    let label = async { LabelTask::alone(global.store(false)?, &request).await };
    if let Err(error) = label.await {
        console::print(describe(&error))?;
        return Err(error);
    }
    Ok(())
}
