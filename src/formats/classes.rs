//! The numbers of a mask's classes, from what a file calls them.

use anyhow::{Context, Result};

/// The names that the user gave, in order, or none.
#[derive(Debug, Clone, Default)]
pub struct Classes(pub Vec<String>);

impl Classes {
    /// From 1. With no names, the text must be that number.
    pub fn number(&self, text: &str) -> Result<i32> {
        if self.0.is_empty() {
            let number = text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|&number: &i32| number > 0);
            return number.with_context(|| {
                format!("the class '{text}' is no number from 1: list the classes in order, as in --classes a,b")
            });
        }
        let position = self.0.iter().position(|name| name.trim().eq_ignore_ascii_case(text));
        position.map(|i| i as i32 + 1).with_context(|| format!("the class '{text}' is not among --classes"))
    }
}
