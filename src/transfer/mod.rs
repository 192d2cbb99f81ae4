//! Moves videos, labels and spreadsheets of metadata between a user's files and the lake.

pub mod annotate;
pub mod corrections;
pub mod decisions;
pub mod export;
pub mod import;
pub mod ingest;
mod matching;
pub mod settings;
pub mod simulated;
pub mod streams;
pub mod table;

pub use matching::FrameId;
