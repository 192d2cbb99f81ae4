//! The tables that SQL sees: `frames`, the listings of videos and models, and the views and analyses of a column.

pub mod analysis;
pub mod background;
mod catalog;
pub mod frames;
pub mod listings;
mod profiles;
mod provider;
pub mod shift;
pub mod slice;
pub mod to_annotate;
pub mod trainings;
pub mod units;
mod views;

pub use catalog::{explain_absence, is_built_in, register_all};
pub use listings::reserved_video_columns;
pub use provider::{LakeTable, TableKind};
