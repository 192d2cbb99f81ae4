//! The data that the front end in `web/` draws, as the report embeds it and the viewer serves it. The `@typedef`
//! comments in `web/common/types.js` describe each shape from the other side.

pub mod comparison;
mod distribution;
pub mod fragments;
pub mod json;
mod memo;
pub mod objects;
pub mod overlay;
pub mod page;
mod reader;
pub mod tables;

pub use reader::Reader;
