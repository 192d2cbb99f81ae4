//! Joins the front end's files in `web/` into one HTML page, which needs no other file and no network.

use anyhow::Result;
use framelake_lake::Snapshot;
use itertools::Itertools;
use serde_json::{Value, json};

/// Joins files of `web/` at compile time.
macro_rules! web {
    ($($path:literal),+ $(,)?) => { concat!($(include_str!(concat!("../../web/", $path))),+) };
}

/// The scripts that every page has. All of a page's scripts share one scope.
const COMMON: &str = web!(
    "common/dom.js",
    "common/format.js",
    "common/state.js",
    "common/sql.js",
    "common/export.js",
    "common/table.js",
    "common/header.js",
    "charts/axes.js",
    "charts/chart.js",
);
/// The scripts that show shots, their frames and their distributions, in the report and in the viewer.
const SHOTS: &str = web!(
    "shots/figures.js",
    "shots/verdict.js",
    "shots/filter.js",
    "shots/table.js",
    "charts/histogram.js",
    "charts/scatter.js",
    "charts/trend.js",
    "charts/groups.js",
    "charts/distributions.js",
    "charts/events.js",
    "frames/raster.js",
    "frames/annotations.js",
    "frames/stage.js",
    "frames/scene.js",
    "frames/inspector.js",
    "frames/controls.js",
    "frames/player.js",
);
/// The viewer's own scripts, which end with its entry point.
const VIEWER: &str = web!(
    "editor/pixels.js",
    "editor/wand.js",
    "editor/masks.js",
    "editor/boxes.js",
    "editor/drafts.js",
    "editor/editor.js",
    "editor/training.js",
    "viewer/source.js",
    "viewer/decisions.js",
    "viewer/history.js",
    "viewer/main.js",
);
const STYLE: &str = web!(
    "style/base.css",
    "style/charts.css",
    "style/frames.css",
    "style/tables.css",
    "style/report.css",
    "style/viewer.css",
    "style/print.css"
);

#[derive(Clone, Copy, PartialEq)]
pub enum PageKind {
    ShotReport,
    EventReport,
    TrainingReport,
    Viewer,
}

impl PageKind {
    /// The page's body, and its scripts after the common ones.
    fn parts(self) -> (&'static str, [&'static str; 2]) {
        match self {
            Self::ShotReport => (
                web!("report/shots.html"),
                [SHOTS, web!("report/source.js", "report/pictures.js", "report/changes.js", "report/shots.js")],
            ),
            Self::EventReport => (web!("report/events.html"), [SHOTS, web!("report/events.js")]),
            Self::TrainingReport => (web!("report/trainings.html"), ["", web!("report/trainings.js")]),
            Self::Viewer => (web!("viewer/viewer.html"), [SHOTS, VIEWER]),
        }
    }

    /// The whole page, with `data` embedded as JSON. Only the viewer's may make requests, and only to its own server.
    pub fn html(self, data: &Value) -> String {
        let (body, [shared, own]) = self.parts();
        let (title, connect) = if self == Self::Viewer { ("viewer", "'self'") } else { ("report", "'none'") };
        let page = web!("page.html").replace("{{title}}", title).replace("{{connect}}", connect);
        let page = page.replace("{{style}}", STYLE).replace("{{body}}", body);
        let page = page.replace("{{script}}", &[COMMON, shared, own].concat());
        // The data goes in last, so that nothing in it is taken for a placeholder. With no `<`, it cannot end its element.
        page.replace("{{data}}", &data.to_string().replace('<', "\\u003c"))
    }
}

/// What a column's figures are computed from: the lake version, its expression and models, and the analysis's revision.
pub fn provenance(snapshot: &Snapshot, column: &str) -> Result<Value> {
    // A column may be made from another that a model made.
    let lineage = snapshot.manifest.lineage(column).into_values();
    let models = lineage.flat_map(|column| &column.definition).flat_map(|definition| &definition.models);
    let holds_boxes = super::overlay::holds_boxes(snapshot, column)?;
    Ok(json!({
        "lake_version": snapshot.manifest.version,
        "lake_time": snapshot.manifest.time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
        "column": column,
        "holds_boxes": holds_boxes,
        "expression": snapshot.column(column)?.definition.as_ref().map(|definition| &definition.expression),
        "models": models.unique().map(|(name, hash)| json!({ "name": name, "hash": hash })).collect_vec(),
        "tracker": if holds_boxes { framelake_analysis::events::REVISION } else { framelake_analysis::track::REVISION },
        "framelake": env!("CARGO_PKG_VERSION"),
    }))
}
