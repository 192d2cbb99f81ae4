//! Execution plans: the combinations of precision and provider with which a GPU can run a graph, and the choice among
//! them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A way to run a graph on a GPU. The variants sort from the fastest, by the measurements in `docs/performance.md`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Plan {
    TensorrtFp16,
    /// As `Fp16`, with each convolution's bias added by cuDNN.
    Fp16Fused,
    /// The optimised graph in fp16 and NHWC.
    Fp16,
    /// TensorRT in float32.
    Tensorrt,
    /// The graph as it is, in float32.
    Plain,
}

impl Plan {
    pub fn uses_fp16(self) -> bool {
        matches!(self, Self::TensorrtFp16 | Self::Fp16Fused | Self::Fp16)
    }

    pub fn uses_tensorrt(self) -> bool {
        matches!(self, Self::TensorrtFp16 | Self::Tensorrt)
    }

    /// The pixels that a job must put through the graph for this plan to win back its slower start. Start-up and
    /// inference both take longer with each layer, so one number serves for all networks.
    pub fn break_even(self) -> u64 {
        match self {
            Self::TensorrtFp16 | Self::Tensorrt => 1 << 38,
            Self::Fp16Fused => 1 << 33,
            Self::Fp16 => 1 << 29,
            Self::Plain => 0,
        }
    }

    /// The fastest of `plans` that pays for a job of this many pixels, or else the one that starts soonest.
    pub fn choose(plans: &[Self], pixels: u64) -> Option<Self> {
        let paying = plans.iter().filter(|plan| plan.break_even() <= pixels).min();
        paying.or(plans.iter().min_by_key(|&&plan| (plan.break_even(), plan))).copied()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::Plan::{self, *};

    const FRAME: u64 = 1280 * 608;

    #[test]
    fn a_longer_job_gets_a_faster_plan() {
        let plans = [TensorrtFp16, Fp16Fused, Fp16, Tensorrt, Plain];
        let chosen = [100, 2_000, 20_000, 1_000_000].map(|frames| Plan::choose(&plans, frames * FRAME).unwrap());
        assert_eq!(chosen, [Plain, Fp16, Fp16Fused, TensorrtFp16]);
    }

    #[test]
    fn a_short_job_that_must_have_fp16_or_tensorrt_gets_the_soonest_such_plan() {
        assert_eq!(Plan::choose(&[TensorrtFp16, Fp16Fused, Fp16], FRAME), Some(Fp16));
        assert_eq!(Plan::choose(&[TensorrtFp16, Tensorrt], FRAME), Some(TensorrtFp16));
        assert_eq!(Plan::choose(&[], FRAME), None);
    }
}
