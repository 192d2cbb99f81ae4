//! Chooses where this process runs its models. It never falls back to the CPU unasked.

use super::gpu::Gpu;
use super::library::library;
use super::trial;
use crate::Plan;
use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::process::Command;
use std::sync::OnceLock;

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

/// Must be set to 0 before CUDA starts. TF32 would round products to 10 bits, and the device is no
/// part of a result's key. TensorRT's provider has no option for it.
pub const TF32: &str = "NVIDIA_TF32_OVERRIDE";
/// For tests: the CPU stands in for this many GPUs, and runs all that they would be given.
const STAND_INS: &str = "FRAMELAKE_CPU_AS_GPUS";

/// The device that a process has chosen and tried.
pub struct Chosen {
    /// It is never `Auto`.
    pub device: Device,
    pub(crate) gpus: Vec<Gpu>,
}

static CHOSEN: OnceLock<Result<Chosen>> = OnceLock::new();
static REQUESTED: OnceLock<Device> = OnceLock::new();

/// Sets the process's device. Only the first call counts.
pub fn request(device: Device) {
    REQUESTED.get_or_init(|| device);
}

pub fn requested() -> Device {
    REQUESTED.get().copied().unwrap_or(Device::Auto)
}

/// The process's device, tried on first use.
pub(crate) fn chosen() -> Result<&'static Chosen> {
    CHOSEN.get_or_init(choose).as_ref().map_err(|error| anyhow!("{error:#}"))
}

pub fn current() -> Result<Device> {
    Ok(chosen()?.device)
}

/// How many GPUs the process runs models on. It has none until its device is first used.
pub fn gpus_in_use() -> usize {
    CHOSEN.get().and_then(|chosen| chosen.as_ref().ok()).map_or(0, |chosen| chosen.gpus.len())
}

/// The process's device, if it is what a job asks for.
pub fn satisfying(wanted: Device) -> Result<Device> {
    let device = current()?;
    ensure!(
        wanted == Device::Auto || wanted == device,
        "the job asks for --device {wanted}, but this executor runs on {device}"
    );
    Ok(device)
}

fn choose() -> Result<Chosen> {
    library()?;
    let (device, reason) = match requested() {
        Device::Auto if gpu_is_present() => (Device::Cuda, "chosen because a GPU is present"),
        Device::Auto => (Device::Cpu, "chosen because no GPU was found"),
        device => (device, "as asked"),
    };
    let advice =
        "a GPU is present but cannot be used. Install onnxruntime-gpu with CUDA and cuDNN, or pass --device cpu";
    let gpus = match (device, requested()) {
        (Device::Cpu, _) => {
            let stand_ins = std::env::var(STAND_INS).map_or(Ok(0), |count| count.parse().context(STAND_INS))?;
            (0..stand_ins).map(Gpu::stand_in).collect()
        }
        (_, Device::Auto) => device.start_gpus().context(advice)?,
        _ => device.start_gpus()?,
    };
    let several = if gpus.len() > 1 { format!(" on {} GPUs", gpus.len()) } else { String::new() };
    tracing::info!("device: {device}{several}, {reason}");
    Ok(Chosen { device, gpus })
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
    /// Runs the start-up trial on it. Gives the names of its GPUs.
    pub fn try_out(self) -> Result<String> {
        match self {
            Self::Auto | Self::Cpu => trial::run(&Gpu::stand_in(0), Plan::Plain).map(|()| String::new()),
            _ => Ok(self.start_gpus()?.iter().join(", ")),
        }
    }

    fn start_gpus(self) -> Result<Vec<Gpu>> {
        let plan = if self == Self::Tensorrt { Plan::Tensorrt } else { Plan::Plain };
        let start = || {
            library()?.prepare_cuda()?;
            let gpus = Gpu::all()?;
            gpus.iter().try_for_each(|gpu| trial::run(gpu, plan).with_context(|| gpu.to_string()))?;
            anyhow::Ok(gpus)
        };
        start().with_context(|| format!("the device {self} cannot start"))
    }
}
