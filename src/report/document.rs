//! What all report pages share: the request, the HTML shell that holds the data and the scripts, and the provenance of
//! the figures.

use anyhow::Result;
use framelake_lake::Snapshot;
use itertools::Itertools;
use serde_json::{Value, json};

/// How many frames a report shows unless the user says otherwise.
pub const DEFAULT_FRAMES: u16 = 120;
pub const MAX_FRAMES: u16 = 2000;

/// What a report is to cover.
pub struct ReportRequest<'a> {
    /// A column of masks or boxes.
    pub column: &'a str,
    /// A condition on `videos`.
    pub predicate: Option<&'a str>,
    /// The most frames to show.
    pub frames: u16,
}

/// A finished report.
pub struct Page {
    pub html: String,
    /// How many videos the report covers.
    pub shots: usize,
}

/// A self-contained HTML file with this body and script, and with `data` embedded as JSON.
pub fn assemble(body: &str, script: &str, data: &Value) -> String {
    let page = include_str!("page.html").replace("{{style}}", include_str!("report.css"));
    // The data goes in last, so that nothing in it is taken for a placeholder. With no `<`, it cannot end its element.
    let page = page.replace("{{body}}", body).replace("{{script}}", script);
    page.replace("{{data}}", &data.to_string().replace('<', "\\u003c"))
}

/// What the figures were computed from: the lake version, the column, its models, and the revision of the analysis.
pub fn provenance(snapshot: &Snapshot, column: &str, tracker: u32) -> Result<Value> {
    // A column may be made from another that a model made.
    let lineage = snapshot.manifest.lineage(column).into_values();
    let models = lineage.flat_map(|column| &column.definition).flat_map(|definition| &definition.models);
    Ok(json!({
        "lake_version": snapshot.manifest.version,
        "lake_time": snapshot.manifest.time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
        "column": column,
        "expression": snapshot.column(column)?.definition.as_ref().map(|definition| &definition.expression),
        "models": models.unique().map(|(name, hash)| json!({ "name": name, "hash": hash })).collect_vec(),
        "tracker": tracker,
        "framelake": env!("CARGO_PKG_VERSION"),
    }))
}
