//! The content hashes that name and check a lake's files, and that key its results.

/// The hash of anything stored or keyed: BLAKE3, in hexadecimal.
pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

/// The hash of a value's JSON.
pub fn hash_of(value: &impl serde::Serialize) -> String {
    hash(&serde_json::to_vec(value).expect("keyed values are plain data"))
}
