//! The two settings that ONNX Runtime and CUDA take only from environment variables.
//!
//! Setting a variable is safe only before a process starts a thread, so this crate sets none. It checks each one before
//! it matters, and a program that lacks it gets an error in place of telemetry or rounded results.

use anyhow::{Result, ensure};

/// An environment variable and the value that it must have.
pub struct RequiredVariable {
    pub name: &'static str,
    pub value: &'static str,
    consequence: &'static str,
}

/// Without this variable, official builds of ONNX Runtime report to their makers.
pub(super) const NO_TELEMETRY: RequiredVariable =
    RequiredVariable { name: "ORT_DISABLE_TELEMETRY", value: "1", consequence: "ONNX Runtime would send telemetry" };

/// TF32 would change results by the device, which is no part of the hash that identifies a stored result. TensorRT's
/// provider has no option for it.
pub(super) const NO_TF32: RequiredVariable =
    RequiredVariable { name: "NVIDIA_TF32_OVERRIDE", value: "0", consequence: "CUDA would round products to 10 bits" };

/// The variables that a program which runs models must set as it starts.
pub const REQUIRED_VARIABLES: [RequiredVariable; 2] = [NO_TELEMETRY, NO_TF32];

impl RequiredVariable {
    pub(super) fn check(&self) -> Result<()> {
        let Self { name, value, consequence } = self;
        ensure!(std::env::var(name).is_ok_and(|set| set == *value), "set {name}={value}, or {consequence}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_that_is_unset_or_has_another_value_is_refused() {
        let check = |name, value| RequiredVariable { name, value, consequence: "harm follows" }.check();
        assert!(check("CARGO_PKG_NAME", "framelake-infer").is_ok());
        assert_eq!(check("CARGO_PKG_NAME", "x").unwrap_err().to_string(), "set CARGO_PKG_NAME=x, or harm follows");
        assert!(check("FRAMELAKE_NEVER_SET", "1").is_err());
    }
}
