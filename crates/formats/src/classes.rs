//! The numbers of a mask's classes, from what a file calls them.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

/// A PNG's white is a plain mask.
pub const HIGHEST_IN_PNG: i32 = 254;

/// The names that the user gave, in order and in lower case, or none.
#[derive(Debug, Clone, Default)]
pub struct Classes(Vec<String>);

impl Classes {
    /// A first name of "background" has no number, as in a card.
    pub fn new(names: &[String]) -> Result<Self> {
        let is_background = |name: &String| name.trim_matches('_') == "background";
        let names = names.iter().map(|name| name.trim().to_lowercase()).skip_while(is_background).collect_vec();
        ensure!(names.iter().all_unique(), "--classes has a name twice");
        ensure!(!names.iter().any(is_background), "in --classes, the background must come first or be left out");
        Ok(Self(names))
    }

    /// From 1. With no names, the text must be that number.
    pub fn number(&self, text: &str) -> Result<i32> {
        if self.0.is_empty() {
            let number = text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|&number: &i32| number > 0);
            return number.with_context(|| {
                format!("the class '{text}' is no number from 1: list the classes in order, as in --classes a,b")
            });
        }
        let position = self.0.iter().position(|name| *name == text.to_lowercase());
        position.map(|i| i as i32 + 1).with_context(|| format!("the class '{text}' is not among --classes"))
    }

    /// That a PNG may have.
    pub fn highest(&self) -> i32 {
        if self.0.is_empty() { HIGHEST_IN_PNG } else { HIGHEST_IN_PNG.min(self.0.len() as i32) }
    }
}
