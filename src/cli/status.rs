use super::output::print_table;
use super::{Global, console};
use crate::engine::Engine;
use anyhow::Result;
use framelake_lake::Snapshot;
use std::sync::Arc;

const LISTED_VIDEOS: usize = 20;
/// The columns of `frames` that follow from what users say of a video.
pub const SETTABLE: [&str; 2] = ["time_s", crate::tables::slice::CALIBRATION];

pub async fn run(global: &Global) -> Result<()> {
    let snapshot = global.snapshot().await?;
    snapshot.check_exists()?;
    let videos = snapshot.videos().await?;
    let frames: i64 = videos.values().map(|video| video.frames).sum();
    console::print(format!(
        "lake {}, version {}: {} video(s), {frames} frames",
        global.lake,
        snapshot.manifest.version,
        videos.len()
    ))?;

    let rows = videos.values().take(LISTED_VIDEOS).map(|video| {
        let (fps, scale) =
            (video.timing.fps().map(|fps| format!("{fps:.1}")), video.mm_per_px.map(|scale| scale.to_string()));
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
    if videos.len() > LISTED_VIDEOS {
        console::print(format!("and {} more, in the table videos", videos.len() - LISTED_VIDEOS))?;
    }

    let models = snapshot.current_models().await?.into_values();
    print_table(
        ["model", "version", "hash"],
        models.map(|model| [model.name, model.version.to_string(), format!("{:.12}", model.hash)]).collect(),
    )?;

    let rows = Engine::new(snapshot.clone(), None).await?.columns().await?.into_iter().map(|column| {
        let state = match column.outdated {
            Some(reason) => format!("outdated: {reason}"),
            None if column.labelled < frames => "incomplete".into(),
            None => "up to date".into(),
        };
        // Rounded down, so that 100% means every frame.
        let nulls = if column.nulls > 0 { format!(", {} of them NULL", column.nulls) } else { String::new() };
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

/// Names the columns that a change of `changed` has left behind.
pub async fn warn_of_dependents(snapshot: Arc<Snapshot>, changed: &[&str]) -> Result<()> {
    let mut definitions = snapshot.manifest.columns.values().flat_map(|column| &column.definition);
    if definitions.any(|definition| changed.iter().any(|&name| definition.inputs.contains(name))) {
        warn_of_outdated(snapshot).await?;
    }
    Ok(())
}

pub async fn warn_of_outdated(snapshot: Arc<Snapshot>) -> Result<()> {
    for column in Engine::new(snapshot, None).await?.columns().await? {
        if let Some(reason) = column.outdated {
            tracing::warn!("the column '{}' is outdated until you label it again: {reason}", column.name);
        }
    }
    Ok(())
}
