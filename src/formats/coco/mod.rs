//! COCO's JSON: a dataset of images, categories and annotations, or a bare list of results for a dataset.

mod read;
mod write;

pub use read::{Annotation, Dataset, Picture};
pub use write::{Segmentation, Writer};

use serde::{Deserialize, Serialize};
use std::fmt;

/// The key under `info` that marks an export of a column of masks, and its value.
const MASKS: (&str, &str) = ("framelake", "masks");

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "an id must be a whole number or text")]
pub enum Id {
    Number(i64),
    Text(String),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}
