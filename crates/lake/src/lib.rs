//! The lake's table format: files, index, manifests and commits. `docs/format.md` is its specification.
//!
//! Open a [`Store`], read a version of it through a [`Snapshot`], and commit a [`Draft`] through a [`Writer`].

mod batch_cache;
pub mod bucket;
mod buffers;
pub mod cache;
pub mod cells;
mod checksum;
mod commit;
pub mod corrections;
mod draft;
pub mod entries;
pub mod gc;
mod hashing;
mod index;
mod index_writer;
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
mod run_name;
pub mod segment;
pub mod sidecar;
mod snapshot;
mod store;
pub mod verify;
pub mod versions;
mod writer;

pub use draft::{Draft, Removal};
pub use entries::Entry;
pub use hashing::{hash, hash_of};
pub use manifest::{Column, Definition, Manifest};
pub use snapshot::Snapshot;
pub use store::{Fetched, FileRef, Store, StoreFailure};
pub use writer::Writer;
