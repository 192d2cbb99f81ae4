//! Statistics of weighted samples, and fits of distributions of sizes.

pub mod parks;
mod sample;
pub mod size_fits;

pub use sample::{Sample, mean_angle, median};
