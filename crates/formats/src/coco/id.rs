//! The ids by which a COCO file's annotations refer to its images and categories.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// The id of a COCO image or category, which tools write as a number or as text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Id {
    Number(i64),
    Text(String),
}

impl TryFrom<Value> for Id {
    type Error = String;

    /// Accepts a whole number or text. pandas writes a whole number as `1.0`, so that form passes too.
    fn try_from(id: Value) -> Result<Self, String> {
        let whole =
            id.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15).map(|number| number as i64);
        let number = id.as_i64().or(whole).map(Self::Number);
        let text = id.as_str().map(|text| Self::Text(text.into()));
        number.or(text).ok_or("an id must be a whole number or text".into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}
