//! Maps the class names in an imported label file to the class numbers that masks store.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

/// The highest class number in an 8-bit PNG, where 255 stands for a plain mask.
pub const MAX_PNG_CLASS: i32 = 254;

/// The class names from `--classes`, in order and in lower case. The list is empty if the user gave none.
#[derive(Debug, Clone, Default)]
pub struct Classes(Vec<String>);

impl Classes {
    /// Normalises and checks the names. A leading "background" gets no number, as in a model's card.
    pub fn new(names: &[String]) -> Result<Self> {
        let is_background = |name: &String| name.trim_matches('_') == "background";
        let names = names.iter().map(|name| name.trim().to_lowercase()).skip_while(is_background).collect_vec();
        ensure!(names.iter().all_unique(), "--classes has a name twice");
        ensure!(!names.iter().any(is_background), "in --classes, the background must come first or be left out");
        Ok(Self(names))
    }

    /// The number, from 1, of the class that a file calls `text`. Without a list of names, `text` must be that number.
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

    /// The names, without a background.
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// The highest class number that an imported PNG may hold.
    pub fn highest(&self) -> i32 {
        if self.0.is_empty() { MAX_PNG_CLASS } else { MAX_PNG_CLASS.min(self.0.len() as i32) }
    }
}
