//! A file that holds its own hash, for those that are read before any index lists them.

/// Stands in the place of the hash while that is worked out.
pub const BLANK: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// Puts the hash in place of the blank that begins at `at`.
pub fn close(mut file: Vec<u8>, at: usize) -> Vec<u8> {
    let hash = super::hash(&file);
    file[at..at + BLANK.len()].copy_from_slice(hash.as_bytes());
    file
}

/// Whether the file matches the hash that begins at `at`.
pub fn is_whole(file: &[u8], at: usize) -> bool {
    let Some((hash, rest)) = file[at..].split_at_checked(BLANK.len()) else { return false };
    blake3::Hasher::new().update(&file[..at]).update(BLANK.as_bytes()).update(rest).finalize().to_hex().as_bytes()
        == hash
}
