//! Model cards, ONNX Runtime, and the way from frames to masks, boxes or classes.

mod batch;
mod bundle;
mod calibration;
mod card;
mod chances;
pub mod comparison;
mod cpu;
pub mod device;
mod ensemble;
mod gpu;
mod graph;
mod heads;
pub mod library;
mod member;
mod network;
mod pool;
mod segmenter;
mod signature;
mod skip;
#[cfg(test)]
#[path = "../../analysis/src/testing.rs"]
mod testing;
mod training;
pub mod tuning;
mod turn;
mod volume;

pub use bundle::Bundle;
pub use calibration::calibrate;
pub use card::{Card, Each, Task, Threshold};
pub use device::DeviceFailure;
pub use ensemble::Ensemble;
pub use segmenter::Segmenter;
pub use signature::Signature;
pub use training::Training;
pub use volume::Volume;

use std::sync::atomic::{AtomicU64, Ordering};

static FRAMES_RUN: AtomicU64 = AtomicU64::new(0);

/// How many frames this process has put through any model.
pub fn frames_run() -> u64 {
    FRAMES_RUN.load(Ordering::Relaxed)
}
