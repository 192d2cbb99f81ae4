//! The tables that SQL sees.

mod catalog;
pub mod frames;
mod listings;
mod provider;
pub mod slice;
pub mod units;
mod views;

pub use catalog::register_all;
pub use provider::{Kind, LakeTable};
