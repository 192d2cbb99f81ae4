//! The content hashes that name and check a lake's files, and that key its results.

/// The length of a [`fast_hash`], by which it is told from a [`hash`].
const FAST_HASH_DIGITS: usize = 32;

/// The hash of anything keyed, and of any file but one of pixels: BLAKE3, in hexadecimal.
pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

/// The hash of a file of pixels: XXH3 of 128 bits, in hexadecimal. BLAKE3 would take longer than decoding them.
pub fn fast_hash(bytes: &[u8]) -> String {
    format!("{:0FAST_HASH_DIGITS$x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Whether these bytes have a hash of either kind.
pub fn matches(bytes: &[u8], expected: &str) -> bool {
    expected == if expected.len() == FAST_HASH_DIGITS { fast_hash(bytes) } else { hash(bytes) }
}

/// The hash of a value's JSON.
pub fn hash_of(value: &impl serde::Serialize) -> String {
    hash(&serde_json::to_vec(value).expect("keyed values are plain data"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_hash_matches_its_published_value_and_no_other_bytes() {
        let blake3 = "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262";
        let xxh3 = "99aa06d3014798d86001c324468d497f";
        for of_nothing in [blake3, xxh3] {
            assert!(matches(b"", of_nothing));
            assert!(!matches(b"\0", of_nothing));
        }
    }
}
