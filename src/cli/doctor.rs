//! `framelake doctor`, which checks ONNX Runtime, the devices, ffmpeg and the lake.

use super::console;
use crate::session::Session;
use anyhow::{Result, ensure};
use framelake_analysis::messages::describe;
use framelake_infer::device::{self, Device};
use framelake_infer::library::library;
use std::process::Command;

/// Prints a line for each check, and fails if any has found a problem.
pub async fn run(session: &Session) -> Result<()> {
    let settings = session.settings();
    let mut problems = 0;
    let mut check = |subject: &str, outcome: Result<String>| {
        problems += usize::from(outcome.is_err());
        console::print(format!(
            "{subject}: {}",
            outcome.unwrap_or_else(|error| format!("PROBLEM: {}", describe(&error)))
        ))
    };
    check("framelake", Ok(env!("CARGO_PKG_VERSION").into()))?;
    check(
        "ONNX Runtime",
        library().map(|library| format!("{} at {}, with telemetry off", library.version, library.path.display())),
    )?;
    check("GPU", Ok(if device::gpu_is_present() { "present" } else { "none found" }.into()))?;
    if library().is_ok() {
        for device in [Device::Cpu, Device::Cuda, Device::Tensorrt] {
            let result = match device.self_test() {
                Ok(gpus) if gpus.is_empty() => "works".into(),
                Ok(gpus) => format!("works on {gpus}"),
                Err(error) => format!("not usable: {}", describe(&error)),
            };
            check(&device.to_string(), Ok(result))?;
        }
        check(
            &format!("--device {}", settings.device),
            session.start_device().map(|device| format!("runs models on {device}")).map_err(Into::into),
        )?;
    }
    let has_ffmpeg = ["ffmpeg", "ffprobe"].iter().all(|program| Command::new(program).arg("-version").output().is_ok());
    check("ffmpeg", Ok(if has_ffmpeg { "found" } else { "not found; only ordinary video needs it" }.into()))?;
    let lake = session.snapshot().await.map(|snapshot| match snapshot.manifest.version {
        0 => format!("none yet at {}", settings.lake),
        version => format!("{} is at version {version}", settings.lake),
    });
    check("lake", lake.map_err(Into::into))?;
    ensure!(problems == 0, "{problems} problem(s) found");
    Ok(())
}
