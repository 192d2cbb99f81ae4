//! The tables that SQL sees.

mod background;
mod catalog;
pub mod frames;
mod kept;
mod listings;
pub mod measured;
mod provider;
pub mod shift;
pub mod slice;
pub mod subject;
pub mod trainings;
pub mod units;
mod views;
pub mod watch;

pub use catalog::{explain_absence, is_built_in, register_all};
pub use kept::cache_keys;
pub use listings::reserved_video_columns;
pub use provider::{Kind, LakeTable};
