//! Model cards, ONNX Runtime, and the way from frames to masks or boxes.

mod batch;
pub mod builtin;
mod bundle;
mod calibration;
mod card;
pub mod comparison;
mod cpu;
mod detector;
pub mod device;
mod gpu;
mod graph;
mod heads;
pub mod library;
mod network;
mod pool;
mod resize;
mod segmenter;
mod signature;
mod skip;
mod training;

pub use bundle::Bundle;
pub use calibration::calibrate;
pub use card::{Card, Task};
pub use detector::Detector;
pub use device::DeviceFailure;
pub use segmenter::Segmenter;
pub use signature::Signature;
pub use training::Training;

use std::sync::atomic::{AtomicU64, Ordering};

static FRAMES_RUN: AtomicU64 = AtomicU64::new(0);

/// How many frames this process has put through any model.
pub fn frames_run() -> u64 {
    FRAMES_RUN.load(Ordering::Relaxed)
}
