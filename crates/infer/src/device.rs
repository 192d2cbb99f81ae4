//! Chooses where this process runs its models. It never falls back to the CPU unasked.

use super::graph::TRIAL;
use super::library::library;
use anyhow::{Context, Result, anyhow, ensure};
use ort::ep::{CUDA, ExecutionProviderDispatch, TensorRT};
use ort::logging::LogLevel;
use ort::session::Session;
use ort::session::builder::{BuilderResult, SessionBuilder};
use ort::value::Tensor;
use serde::{Deserialize, Serialize};
use std::ffi::{c_int, c_uint};
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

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
pub struct DeviceFailure(pub(super) Device);

/// Must be set to 0 before CUDA starts. TF32 would round products to 10 bits, and the device is no
/// part of a result's key. TensorRT's provider has no option for it.
pub const TF32: &str = "NVIDIA_TF32_OVERRIDE";
/// For tests: the CPU stands in for this many GPUs, and runs all that they would be given.
const STAND_INS: &str = "FRAMELAKE_CPU_AS_GPUS";

/// Where a session runs, if on a GPU.
#[derive(Default)]
pub(super) struct Placement {
    pub gpu: usize,
    pub fp16: bool,
    /// TensorRT's cache.
    pub engines: Option<PathBuf>,
}

static REQUESTED: OnceLock<Device> = OnceLock::new();

/// Sets the process's device. Only the first call counts.
pub fn request(device: Device) {
    REQUESTED.get_or_init(|| device);
}

pub fn requested() -> Device {
    REQUESTED.get().copied().unwrap_or(Device::Auto)
}

/// The process's device, tried on first use. It is never `Auto`.
pub fn current() -> Result<Device> {
    static CURRENT: LazyLock<Result<Device>> = LazyLock::new(choose);
    CURRENT.as_ref().copied().map_err(|error| anyhow!("{error:#}"))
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

fn choose() -> Result<Device> {
    library()?;
    let (device, reason) = match requested() {
        Device::Auto if gpu_is_present() => {
            let advice = "a GPU is present but cannot be used. Install onnxruntime-gpu with CUDA and cuDNN, or pass --device cpu";
            Device::Cuda.try_out().context(advice)?;
            (Device::Cuda, "chosen because a GPU is present")
        }
        Device::Auto => (Device::Cpu, "chosen because no GPU was found"),
        device => {
            device.try_out()?;
            (device, "as asked")
        }
    };
    let gpus = Some(device.gpus()?).filter(|&gpus| gpus > 1).map(|gpus| format!(" on {gpus} GPUs"));
    tracing::info!("device: {device}{}, {reason}", gpus.unwrap_or_default());
    Ok(device)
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
    /// Runs a model of one node on this device.
    pub fn try_out(self) -> Result<()> {
        let run = || -> Result<()> {
            let mut session = self.session_builder(&Placement::default(), 0)?.commit_from_memory(TRIAL)?;
            session.run(ort::inputs![Tensor::from_array(([1], vec![1f32]))?])?;
            Ok(())
        };
        if self != Self::Cpu {
            library()?.preload_cuda();
        }
        let outcome = match run() {
            Err(error) if error.to_string().contains("not enabled in this build") && library()?.has_cuda_provider() => {
                Err(anyhow!(
                    "the wheel onnxruntime has replaced the files of onnxruntime-gpu: run `pip install --force-reinstall --no-deps onnxruntime-gpu`"
                ))
            }
            outcome => outcome,
        };
        outcome.with_context(|| format!("the device {self} cannot start"))
    }

    /// How many GPUs it stands for: all that `CUDA_VISIBLE_DEVICES` leaves.
    pub(super) fn gpus(self) -> Result<usize> {
        if matches!(self, Self::Auto | Self::Cpu) {
            return std::env::var(STAND_INS).map_or(Ok(0), |count| count.parse().context(STAND_INS));
        }
        let mut count = 0;
        // SAFETY: these are the signatures in `cuda.h`. The provider has loaded the driver, and keeps it.
        let statuses = unsafe {
            let driver = libloading::Library::new("libcuda.so.1")?;
            let start = driver.get::<unsafe extern "C" fn(c_uint) -> c_int>(b"cuInit")?;
            [start(0), driver.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(b"cuDeviceGetCount")?(&mut count)]
        };
        ensure!(statuses == [0, 0] && count > 0, "CUDA's driver finds no GPU, with the statuses {statuses:?}");
        Ok(count as usize)
    }

    /// `helpers` is the number of threads that ONNX Runtime adds to those that call it.
    pub(super) fn session_builder(self, placement: &Placement, helpers: usize) -> Result<SessionBuilder> {
        let gpu = placement.gpu as i32;
        let cuda = || CUDA::default().with_device_id(gpu).with_tf32(false).build().error_on_failure();
        let providers: Vec<ExecutionProviderDispatch> = match self {
            Self::Auto | Self::Cpu => vec![],
            Self::Cuda => vec![cuda()],
            Self::Tensorrt => {
                let mut tensorrt = TensorRT::default().with_device_id(gpu).with_fp16(placement.fp16);
                if let Some(folder) = &placement.engines {
                    tensorrt = tensorrt.with_engine_cache(true).with_engine_cache_path(folder.display());
                }
                vec![tensorrt.build().error_on_failure(), cuda()]
            }
        };
        let builder = Session::builder(&library()?.environment)?;
        let builder = configured(builder.with_log_level(LogLevel::Fatal))?;
        let builder = configured(builder.with_intra_threads(1 + helpers))?;
        // A helper that spins while it waits would take a core from decoding.
        let builder = configured(builder.with_intra_op_spinning(false))?;
        configured(builder.with_execution_providers(providers))
    }
}

/// A builder's error holds the builder, which cannot cross threads as an error must.
fn configured(result: BuilderResult) -> Result<SessionBuilder> {
    result.map_err(|error| anyhow!("{error}"))
}
