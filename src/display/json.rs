//! Compact JSON for the front end: rounded numbers, and tables that name their columns once.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

/// Rounds to a tenth, which is enough to draw a position in pixels.
pub fn tenths(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

/// Rounds to 7 significant digits, which halves a number's text.
pub fn short(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}

/// Rows that all have the same fields, as `{names, rows}` with an array for each row.
pub fn table<T: Serialize>(rows: impl IntoIterator<Item = T>) -> Result<Value> {
    let mut names = Vec::new();
    let mut arrays = Vec::new();
    for row in rows {
        let Value::Object(fields) = serde_json::to_value(row)? else { anyhow::bail!("a table's row has no fields") };
        if names.is_empty() {
            names = fields.keys().cloned().collect_vec();
        }
        arrays.push(Value::Array(fields.into_iter().map(|(_, value)| value).collect()));
    }
    let mut table = json!({ "names": names });
    table["rows"] = arrays.into();
    Ok(table)
}
