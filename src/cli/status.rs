//! `framelake status`, and the warnings about outdated columns that other commands end with.
//!
//! A computed column is outdated when its inputs or its models have changed since it was labelled.

use super::console;
use super::output::print_table;
use crate::engine::status::ColumnStatus;
use crate::session::{LakeStatus, Session};
use anyhow::Result;

const MAX_LISTED_VIDEOS: usize = 20;

/// Prints the lake's videos, models and columns.
pub async fn run(session: &Session) -> Result<()> {
    let LakeStatus { version, videos, models, columns } = session.status().await?;
    let frames: i64 = videos.iter().map(|video| video.frames).sum();
    let lake = &session.settings().lake;
    console::print(format!("lake {lake}, version {version}: {} video(s), {frames} frames", videos.len()))?;

    let rows = videos.iter().take(MAX_LISTED_VIDEOS).map(|video| {
        let fps = video.timing.fps().map(|fps| format!("{fps:.1}"));
        let scale = video.mm_per_px.map(|scale| scale.to_string());
        let size = format!("{}x{} {}-bit", video.width, video.height, video.bit_depth);
        [
            video.video.clone(),
            video.campaign.clone().unwrap_or_default(),
            video.frames.to_string(),
            size,
            fps.unwrap_or_default(),
            scale.unwrap_or_default(),
        ]
    });
    print_table(["video", "campaign", "frames", "size", "fps", "mm_per_px"], rows.collect())?;
    if videos.len() > MAX_LISTED_VIDEOS {
        console::print(format!("and {} more, in the table videos", videos.len() - MAX_LISTED_VIDEOS))?;
    }

    print_table(
        ["model", "version", "hash"],
        models
            .into_iter()
            .map(|model| [model.name, model.version.to_string(), format!("{:.12}", model.hash)])
            .collect(),
    )?;

    let rows = columns?.into_iter().map(|column| {
        let state = match column.outdated {
            Some(reason) => format!("outdated: {reason}"),
            None if column.labelled < frames => "incomplete".into(),
            None => "up to date".into(),
        };
        let nulls = if column.nulls > 0 { format!(", {} of them NULL", column.nulls) } else { String::new() };
        // The share is rounded down, so that 100% means every frame.
        let labelled = format!("{} of {frames} ({}%){nulls}", column.labelled, 100 * column.labelled / frames.max(1));
        [
            column.name,
            column.type_name,
            column.expression.unwrap_or("imported".into()),
            labelled,
            column.failed.to_string(),
            state,
        ]
    });
    print_table(["column", "type", "definition", "labelled", "failed", "state"], rows.collect())
}

/// Warns of the columns that are outdated after a change to the columns in `changed`.
pub async fn warn_of_dependents(session: &Session, changed: &[&str]) -> Result<()> {
    let snapshot = session.snapshot().await?;
    warn_of_outdated(session.outdated_after(&snapshot, changed).await?);
    Ok(())
}

/// Logs a warning for each of these outdated columns.
pub fn warn_of_outdated(columns: Vec<ColumnStatus>) {
    for ColumnStatus { name, outdated, .. } in columns {
        tracing::warn!("the column '{name}' is outdated until you label it again: {}", outdated.unwrap_or_default());
    }
}
