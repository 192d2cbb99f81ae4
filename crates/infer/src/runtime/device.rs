//! Chooses and starts the device on which models run. A GPU that fails is an error, and never a silent fallback to the
//! CPU.

use super::environment;
use super::gpu::Gpu;
use super::library::library;
use super::self_test;
use crate::Plan;
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::process::Command;

/// The values of `--device`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    Auto,
    Cpu,
    Cuda,
    Tensorrt,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A failure that is the device's, so other frames would fail too.
#[derive(Debug, thiserror::Error)]
#[error("the device {0} failed")]
pub struct DeviceFailure(pub(crate) Device);

/// A device that has passed its self-test.
pub(crate) struct StartedDevice {
    /// The device is never `Auto`.
    pub device: Device,
    pub gpus: Vec<Gpu>,
}

/// Resolves `Auto`, and starts the device. For tests, the CPU emulates `cpu_as_gpus` GPUs.
pub(crate) fn start(requested: Device, cpu_as_gpus: usize) -> Result<StartedDevice> {
    library()?;
    let (device, reason) = match requested {
        Device::Auto if gpu_is_present() => (Device::Cuda, "chosen because a GPU is present"),
        Device::Auto => (Device::Cpu, "chosen because no GPU was found"),
        device => (device, "as asked"),
    };
    let advice =
        "a GPU is present but cannot be used. Install onnxruntime-gpu with CUDA and cuDNN, or pass --device cpu";
    let gpus = match (device, requested) {
        (Device::Cpu, _) => (0..cpu_as_gpus).map(Gpu::emulated).collect(),
        (_, Device::Auto) => device.start_gpus().context(advice)?,
        _ => device.start_gpus()?,
    };
    let several = if gpus.len() > 1 { format!(" on {} GPUs", gpus.len()) } else { String::new() };
    tracing::info!("device: {device}{several}, {reason}");
    Ok(StartedDevice { device, gpus })
}

/// Whether an NVIDIA GPU is visible to this process, usable or not.
pub fn gpu_is_present() -> bool {
    if std::env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|devices| matches!(devices.trim(), "" | "-1")) {
        return false;
    }
    // A container may have the device without the driver's tools, and WSL the tools without the device.
    let is_gpu = |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
    let has_node = std::fs::read_dir("/dev")
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| is_gpu(&entry.file_name().to_string_lossy()));
    has_node || Command::new("nvidia-smi").arg("-L").output().is_ok_and(|output| output.stdout.starts_with(b"GPU "))
}

impl Device {
    /// Runs the device's self-test, and returns the names of its GPUs.
    pub fn self_test(self) -> Result<String> {
        match self {
            Self::Auto | Self::Cpu => self_test::run(&Gpu::emulated(0), Plan::Plain).map(|()| String::new()),
            _ => Ok(self.start_gpus()?.iter().join(", ")),
        }
    }

    /// Loads CUDA, opens every visible GPU, and runs the self-test on each.
    fn start_gpus(self) -> Result<Vec<Gpu>> {
        let plan = if self == Self::Tensorrt { Plan::Tensorrt } else { Plan::Plain };
        let start = || {
            environment::NO_TF32.check()?;
            library()?.prepare_cuda()?;
            let gpus = Gpu::all()?;
            gpus.iter().try_for_each(|gpu| self_test::run(gpu, plan).with_context(|| gpu.to_string()))?;
            anyhow::Ok(gpus)
        };
        start().with_context(|| format!("the device {self} cannot start"))
    }
}
