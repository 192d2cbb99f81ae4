//! Helpers on local files that the readers of all formats share.

use std::path::Path;

/// A path's extension in lower case, or an empty string if it has none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Reads a text file in UTF-8, or in the UTF-16 that Windows programs write with a byte order mark.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!malformed, "it is not UTF-8 text: save it as UTF-8, which Excel calls CSV UTF-8");
    Ok(text.into())
}
