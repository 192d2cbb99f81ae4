//! Model cards, ONNX Runtime, and the inference pipeline from frames to masks, boxes or classes.
//!
//! A [`Card`] describes a model, and a [`Bundle`] is a card with its ONNX files. A [`Pipeline`] is a bundle loaded on a
//! [`DeviceContext`], and a [`Runner`] is one job's use of a pipeline. `docs/architecture.md` maps the modules.

mod backend;
mod bundle;
mod calibration;
mod card;
pub mod comparison;
mod context;
pub mod draft;
mod fused;
mod graph;
mod model;
mod pipeline;
mod plan;
mod postprocess;
mod preprocess;
mod probe;
mod runner;
mod runtime;
mod signature;
#[cfg(test)]
#[path = "../../analysis/src/testing.rs"]
#[expect(dead_code, reason = "this crate needs only some of the helpers")]
mod testing;
mod training;
pub mod tuning;

pub use bundle::Bundle;
pub use calibration::calibrate;
pub use card::{Card, Each, Task, Threshold};
pub use context::DeviceContext;
pub use graph::Rewrite;
pub use pipeline::Pipeline;
pub use plan::Plan;
pub use postprocess::{Prediction, PredictionKind, Probabilities};
pub use preprocess::input::{Background, Frame, Input, Stacker};
pub use runner::{PlanOutcome, Retraction, Runner, ValidationReport, Workload};
pub use runtime::device::{self, DeviceFailure};
pub use runtime::environment::REQUIRED_VARIABLES;
pub use runtime::library;
pub use signature::Signature;
pub use training::Training;
