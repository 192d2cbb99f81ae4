//! The device that runs a session's models: the one that the user requested, and its batch queues once it has started.

use crate::backend::Backend;
use crate::runtime::device::{self, Device};
use anyhow::{Result, anyhow, ensure};
use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

/// The device on which one session's models run. It starts on first use, since most commands run no model.
pub struct DeviceContext {
    requested: Device,
    cpu_as_gpus: usize,
    backend: OnceLock<Result<Arc<Backend>>>,
}

impl DeviceContext {
    /// Makes a context whose device has not started. For tests, the CPU stands in for `cpu_as_gpus` GPUs, and runs all
    /// that they would be given.
    pub fn new(requested: Device, cpu_as_gpus: usize) -> Self {
        Self { requested, cpu_as_gpus, backend: OnceLock::new() }
    }

    pub fn requested(&self) -> Device {
        self.requested
    }

    /// Starts the device if need be, and returns the one in use, which is never `Auto`.
    pub fn start(&self) -> Result<Device> {
        Ok(self.backend()?.device)
    }

    /// Starts the device, and fails unless it is the one that a client's job asks for.
    pub fn start_as(&self, wanted: Device) -> Result<()> {
        let device = self.start()?;
        ensure!(
            wanted == Device::Auto || wanted == device,
            "the job asks for --device {wanted}, but this executor runs on {device}"
        );
        Ok(())
    }

    /// The number of GPUs that run models, which is 0 until the device has started.
    pub fn gpus_in_use(&self) -> usize {
        self.started().map_or(0, Backend::gpu_count)
    }

    /// The number of frames that have gone through any model on this device.
    pub fn frames_run(&self) -> u64 {
        self.started().map_or(0, |backend| backend.frames_run.load(Ordering::Relaxed))
    }

    /// The device's queues. The first call starts the device, and a failure is returned again by every later call.
    pub(crate) fn backend(&self) -> Result<&Arc<Backend>> {
        let start = || Backend::new(&device::start(self.requested, self.cpu_as_gpus)?).map(Arc::new);
        self.backend.get_or_init(start).as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// The device's queues, without starting the device.
    fn started(&self) -> Option<&Backend> {
        self.backend.get()?.as_deref().ok()
    }
}

impl fmt::Debug for DeviceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceContext").field("requested", &self.requested).finish_non_exhaustive()
    }
}
