//! Frames as plain integers, their stored encoding, and their scaling for a model.

mod buffer;
mod counts;
pub mod median;
pub mod planes;
pub mod resize;
pub mod scale;
mod shape;
pub mod simd;
pub mod texture;
pub mod thermal;

pub use buffer::Image;
pub use counts::Counts;
pub use shape::{MAX_SAMPLES, Shape};
