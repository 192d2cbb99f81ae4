//! Algorithms on plain types, with no Arrow, I/O or async.
//!
//! The modules are listed in layers, and each imports only from those below it.

pub mod events;
pub mod measure;
pub mod simulate;

pub mod track;

pub mod boxes;

pub mod mask;

pub mod image;
pub mod stats;

pub mod messages;
pub mod profile;

#[cfg(test)]
mod testing;
