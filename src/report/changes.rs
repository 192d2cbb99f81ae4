//! The report's section on what the column's last change of model or expression did to the figures of each shot (one
//! video of a shattered pellet).

use super::shot_data::ShotData;
use crate::display::page::provenance;
use anyhow::Result;
use framelake_analysis::measure::Shot;
use framelake_lake::cells::mask;
use framelake_lake::{Entry, Snapshot};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashMap;

/// One shot's figures before and after.
#[derive(Serialize)]
struct ShotChange {
    video: String,
    /// The relative change that is furthest from none. It is null where a figure came, went, or rose from 0.
    largest: Option<f64>,
    figures: Vec<Figure>,
}

/// One column of the table `shots`, before and after.
#[derive(Serialize)]
struct Figure {
    key: &'static str,
    before: Option<f64>,
    after: Option<f64>,
}

/// The figures of `shot` that are compared, in physical units where the video has them.
fn figures(shot: &Shot, entry: &ShotData) -> Vec<(&'static str, Option<f64>)> {
    let video = &entry.analysis.input.video;
    let sizes = match video.mm_per_px {
        Some(_) => {
            vec![("volume_mm3", shot.volume_mm3), ("d50_mm", shot.d50_mm), ("volume_d50_mm", shot.volume_d50_mm)]
        }
        None => vec![("d50_px", shot.d50_px), ("volume_d50_px", shot.volume_d50_px)],
    };
    let speed = match video.mm_per_px.and(video.timing.fps()) {
        Some(_) => ("mean_speed_m_s", shot.mean_speed_m_s),
        None => ("mean_speed_px_frame", shot.mean_speed_px_frame),
    };
    [vec![("fragments", shot.fragments.map(|count| count as f64))], sizes, vec![speed]].concat()
}

impl Figure {
    /// The change as a share of the old value, or infinity where the figure came or went.
    fn relative(&self) -> f64 {
        match (self.before, self.after) {
            (before, after) if before == after => 0.0,
            (Some(before), Some(after)) => (after - before) / before,
            _ => f64::INFINITY,
        }
    }
}

impl ShotChange {
    fn new(before: &Shot, entry: &ShotData) -> Self {
        let pairs = figures(before, entry).into_iter().zip(figures(&entry.shot, entry));
        let figures = pairs.map(|((key, before), (_, after))| Figure { key, before, after }).collect_vec();
        let largest = figures.iter().map(Figure::relative).max_by(|a, b| a.abs().total_cmp(&b.abs()));
        Self { video: before.video.clone(), largest: largest.filter(|largest| largest.is_finite()), figures }
    }

    /// The magnitude by which shots are ranked.
    fn size(&self) -> f64 {
        self.largest.map_or(f64::INFINITY, f64::abs)
    }
}

/// The section's data, or None if there was no change or the version before it is no longer kept. The old masks are
/// measured with today's calibration, settings and corrections, so that only the masks differ.
pub async fn since_last_definition(snapshot: &Snapshot, column: &str, entries: &[ShotData]) -> Result<Option<Value>> {
    let version = snapshot.manifest.lineage(column).values().filter_map(|column| column.replaced).max();
    let Some(version) = version.filter(|&version| snapshot.manifest.check_kept(version).is_ok()) else {
        return Ok(None);
    };
    let then = snapshot.at(version).await?;
    if !then.column(column).and_then(|column| column.data_type()).is_ok_and(|given| given == mask::data_type()) {
        return Ok(None);
    }
    let old = snapshot.still_fitting(&then, then.sidecars(column).await?.values()).await?;
    let old: HashMap<_, _> = old.into_iter().map(|sidecar| (sidecar.key(), sidecar.file)).collect();
    let change = async |entry: &ShotData| {
        let mut analysis = entry.analysis.clone();
        for slice in &mut analysis.input.slices {
            slice.sidecars =
                old.get(&slice.segment.key()).map(|file| (column.into(), file.clone())).into_iter().collect();
        }
        if !entry.shot.complete || analysis.input.slices.iter().all(|slice| slice.sidecars.is_empty()) {
            return anyhow::Ok(None);
        }
        let before = analysis.shot(&snapshot.store).await?;
        Ok(before.complete.then(|| ShotChange::new(&before, entry)))
    };
    let changes = futures::stream::iter(entries).map(change).buffered(rayon::current_num_threads());
    let changes: Vec<Option<ShotChange>> = changes.try_collect().await?;
    let shots = changes.into_iter().flatten().sorted_by(|a, b| b.size().total_cmp(&a.size())).collect_vec();
    Ok(Some(json!({ "before": provenance(&then, column)?, "shots": shots })))
}
