//! Settings and assertions that this crate's tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Asserts that a figure is present, and equals `expected` but for rounding.
#[track_caller]
pub fn assert_close(actual: impl Into<Option<f64>>, expected: f64) {
    let actual = actual.into().expect("the figure is missing");
    assert!((actual - expected).abs() <= 1e-9 * expected.abs().max(1.0), "{actual} is not {expected}");
}
