//! Model cards, ONNX Runtime, and the way from frames to masks.

mod batch;
pub mod builtin;
mod bundle;
mod calibration;
mod card;
pub mod comparison;
mod cpu;
pub mod device;
mod gpu;
mod graph;
pub mod library;
mod network;
mod pool;
mod segmenter;
mod signature;
mod skip;
mod training;

pub use bundle::Bundle;
pub use calibration::calibrate;
pub use card::Card;
pub use device::DeviceFailure;
pub use segmenter::{Segmenter, frames_run};
pub use signature::Signature;
pub use training::Training;
