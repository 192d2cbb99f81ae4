//! Checksums that are embedded in the file which they cover. Manifests (each a version's JSON file) and uncommitted
//! sidecars (files of a column's values) have one, since they are read before any index lists their hash.

use super::hashing;

/// The text that stands in the checksum's place while the file is hashed.
pub const PLACEHOLDER: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// Hashes the file, and writes the hash over the placeholder that begins at `at`.
pub fn embed(mut file: Vec<u8>, at: usize) -> Vec<u8> {
    let hash = hashing::hash(&file);
    file[at..at + PLACEHOLDER.len()].copy_from_slice(hash.as_bytes());
    file
}

/// Whether the file matches the checksum that begins at `at`.
pub fn is_valid(file: &[u8], at: usize) -> bool {
    let Some((hash, rest)) = file[at..].split_at_checked(PLACEHOLDER.len()) else { return false };
    blake3::Hasher::new().update(&file[..at]).update(PLACEHOLDER.as_bytes()).update(rest).finalize().to_hex().as_bytes()
        == hash
}
