//! ONNX Runtime and CUDA: the library, the devices, and sessions on them.

pub mod buffer;
pub mod device;
pub mod environment;
pub mod gpu;
pub mod library;
pub mod network;
mod self_test;
pub mod session;
