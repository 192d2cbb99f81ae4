//! The lake's table format: files, index, manifests and commits. `docs/format.md` is its specification.
//!
//! Open a [`Store`], read a version of it through a [`Snapshot`], and commit a [`Draft`] through a [`Writer`].

pub mod bucket;
pub mod cache;
pub mod cells;
mod checksum;
mod commit;
pub mod entries;
pub mod gc;
mod index;
mod inventory;
mod lease;
mod local_fs;
mod manifest;
pub mod metadata;
pub mod pack;
pub mod parquet_file;
pub mod pixels;
pub mod remove;
mod reserve;
pub mod restore;
pub mod rows;
pub mod segment;
pub mod sidecar;
mod snapshot;
mod store;
pub mod verify;
pub mod versions;
mod writer;

pub use commit::{Draft, Removal};
pub use index::Entry;
pub use manifest::{Column, Definition, Manifest};
pub use snapshot::Snapshot;
pub use store::{Fetched, FileRef, Store, StoreFailure};
pub use writer::Writer;

/// The hash of anything stored or keyed: BLAKE3, in hexadecimal.
pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

/// The hash of a value's JSON.
pub fn hash_of(value: &impl serde::Serialize) -> String {
    hash(&serde_json::to_vec(value).expect("keyed values are plain data"))
}
