//! Camera frames in Parquet, ONNX models as SQL functions, and sizes and speeds out of SQL.
//!
//! The modules are listed in layers, and each imports only from those below it.
//! `docs/architecture.md` is the map.

pub mod cli;

pub mod job;

pub mod cluster;
pub mod report;

pub mod engine;
pub mod transfer;

pub mod tables;

pub mod functions;

pub mod lake;

pub mod formats;
pub mod model;

pub mod events;
pub mod measure;
pub mod simulate;

pub mod boxes;

pub mod mask;

pub mod image;
pub mod stats;
pub mod track;

pub mod profile;
pub mod signals;
pub mod words;

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    /// Property tests try the same cases on every run.
    pub fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
    }
}
