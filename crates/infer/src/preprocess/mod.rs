//! From stored frames to a graph's input: decoding, scaling, resizing, padding, tiling and test-time augmentation.

pub mod canvas;
pub mod input;
pub mod layout;
pub mod skip;
pub mod tta;
pub mod volume;
pub mod window;
