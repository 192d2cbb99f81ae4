//! Camera frames in Parquet, ONNX models as SQL functions, and sizes and speeds out of SQL.
//!
//! [`session::Session`] is the way in. The modules are listed in layers, and each imports only from those below it,
//! and from `crates`. `docs/architecture.md` is the map.

pub mod cli;

pub mod viewer;

pub mod session;

pub mod finetune;
pub mod job;

pub mod cluster;
pub mod report;

pub mod display;

pub mod engine;
pub mod transfer;

pub mod tables;

pub mod functions;

pub mod model;

pub mod progress;
