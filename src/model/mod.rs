//! Model cards, ONNX Runtime, and the way from frames to masks.

pub mod builtin;
mod bundle;
mod card;
pub mod device;
mod graph;
mod input;
pub mod library;
mod network;
mod segmenter;
mod signature;
mod training;

pub use bundle::Bundle;
pub use card::Card;
pub use segmenter::{DeviceFailure, Segmenter, frames_run};
pub use signature::Signature;
pub use training::Training;
