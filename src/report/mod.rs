//! The report: one HTML file with the figures of a shot (one video of a shattered pellet) or of many. It holds the
//! data, as JSON, and the scripts that draw it.

mod changes;
mod events;
mod frames;
mod request;
mod shot_data;
mod shots;
mod thumbnails;
pub mod trainings;

pub use request::{DEFAULT_FRAMES, MAX_FRAMES, Page, ReportRequest};

use crate::display::comparison::check_grouping;
use crate::display::overlay::holds_boxes;
use crate::display::page::{PageKind, provenance};
use crate::display::{json, tables};
use crate::engine::Engine;
use crate::progress::Progress;
use anyhow::Result;
use serde_json::json;

/// Builds the report on a column: shots for a column of masks, and thermal events for one of boxes.
pub async fn page(engine: &Engine, request: &ReportRequest<'_>, progress: &Progress) -> Result<Page> {
    let snapshot = engine.snapshot();
    let names = engine.select_videos(request.predicate).await?;
    let mut videos = tables::videos(snapshot).await?;
    videos.retain(|row| row["video"].as_str().is_some_and(|name| names.contains(name)));
    request.by.map(|by| check_grouping(by, &videos)).transpose()?;
    let status = engine.columns().await?.into_iter().find(|column| column.name == request.column);
    let mut data = json!({
        "made": provenance(snapshot, request.column)?,
        "outdated": status.and_then(|column| column.outdated),
        "predicate": request.predicate,
        "by": request.by,
    });
    data["videos"] = json::table(&videos)?;
    let (kind, shots) = if holds_boxes(snapshot, request.column)? {
        (PageKind::EventReport, events::add(&mut data, snapshot, request, &names, progress).await?)
    } else {
        (PageKind::ShotReport, shots::add(&mut data, snapshot, request, &videos, progress).await?)
    };
    Ok(Page { html: kind.html(&data), shots })
}
