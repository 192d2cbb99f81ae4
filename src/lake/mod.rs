//! The stored format: files, index, manifests and commits. `docs/format.md` is its specification.

pub mod bucket;
pub mod cache;
pub mod cells;
mod commit;
pub mod entries;
pub mod facts;
pub mod gc;
mod index;
mod inventory;
mod lease;
mod manifest;
pub mod models;
pub mod pack;
pub mod parquet_file;
pub mod pixels;
pub mod remove;
pub mod restore;
pub mod rows;
pub mod segment;
pub mod sidecar;
mod snapshot;
mod store;
pub mod verify;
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

/// The first few names, and how many more there are.
pub fn listing(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut names = names.into_iter();
    let first = itertools::join(names.by_ref().take(5), ", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// To end a message with: the known name that a mistyped one is near, or that it is the end of, or nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &str| match name.to_lowercase() {
        name if name.ends_with(&format!("/{typed}")) => 0,
        name => strsim::osa_distance(&name, &typed),
    };
    let nearest = known.into_iter().map(|name| (distance(name), name)).min();
    let near = nearest.filter(|&(distance, _)| distance <= typed.chars().count() / 3);
    near.map(|(_, name)| format!(". Did you mean '{name}'?")).unwrap_or_default()
}
