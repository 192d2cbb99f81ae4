//! Statistics of weighted samples, the bins of histograms, and fits of distributions of sizes.

mod bins;
pub mod parks;
mod sample;
pub mod size_fits;

pub use bins::Bins;
pub use sample::{Sample, mean_angle, median};
