//! Segmentation masks in run-length encoding. They are measured and combined without a dense copy.

pub mod circle_fit;
pub mod circles;
pub mod correction;
pub mod dialect;
pub mod hull;
pub mod inside;
pub mod matches;
mod parts;
pub mod polygon;
pub mod regions;
mod runs;
pub mod threshold;
pub mod watershed;

pub use parts::{Mask, Part, pixel_count};
pub use runs::Runs;
