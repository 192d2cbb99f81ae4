//! Frames as plain integers, their stored encoding, and their scaling for a model.

mod bit_planes;
mod buffer;
mod deltas;
pub mod encoding;
mod levels;
pub mod median;
pub mod planes;
pub mod resize;
pub mod scale;
mod shape;
pub mod simd;
pub mod texture;
pub mod thermal;

pub use buffer::Image;
pub use levels::display_levels;
pub use shape::{MAX_SAMPLES, Shape};
