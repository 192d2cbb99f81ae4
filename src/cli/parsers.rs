//! Parsers of option values that several commands share.

/// Parses a finite number above 0.
pub fn positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_normal() && *number > 0.0)
        .ok_or("it must be a number above 0, such as 0.25".into())
}
