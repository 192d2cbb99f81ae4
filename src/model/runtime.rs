//! What a session runs models with: its device and its cache of loaded models.

use super::cache::ModelCache;
use anyhow::Result;
use framelake_analysis::messages::describe;
use framelake_infer::device::Device;
use framelake_infer::{DeviceContext, Plan};
use std::fmt;

/// The device, or ONNX Runtime itself, could not be started.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DeviceUnavailable(String);

/// One session's device and loaded models.
pub struct ModelRuntime {
    pub device: DeviceContext,
    pub cache: ModelCache,
    /// The plan (a way to run a model) that a GPU tries first however short the job is, for tests and benchmarks.
    pub first_plan: Option<Plan>,
}

impl ModelRuntime {
    pub fn new(device: DeviceContext, first_plan: Option<Plan>) -> Self {
        Self { device, cache: ModelCache::default(), first_plan }
    }

    /// Starts the device if need be, and says which it is.
    pub fn start_device(&self) -> Result<Device> {
        self.device.start().map_err(|error| DeviceUnavailable(describe(&error)).into())
    }
}

impl fmt::Debug for ModelRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRuntime").field("device", &self.device).finish_non_exhaustive()
    }
}
