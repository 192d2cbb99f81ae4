//! Keeps users' text from being run as a formula when a CSV file is opened in a spreadsheet.

use std::borrow::Cow;

fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Puts an apostrophe before text that begins like a formula.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guarding_can_be_undone() {
        assert_eq!(guard("=1+1"), "'=1+1");
        for text in ["=1+1", "'=1+1", "'quoted", "plain", ""] {
            assert_eq!(unguard(&guard(text)), text);
        }
    }
}
