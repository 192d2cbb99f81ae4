//! Moves films, labels and sheets between files and the lake.

pub mod annotate;
pub mod export;
pub mod import;
pub mod ingest;
mod matching;
pub mod settings;
pub mod simulated;
pub mod table;
