//! Imports masks as corrections of one area of their frames.

use super::label::{ImportTarget, Imported, Label};
use super::store::{is_classified, store_all};
use crate::transfer::corrections::{self, Edit};
use crate::transfer::matching::FrameId;
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::correction::MaskEdit;
use framelake_analysis::measure::Roi;
use framelake_lake::Snapshot;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Stores masks in any target, which may be an area.
pub(super) async fn store_masks<L: Label<Cell = Mask>>(
    snapshot: &Arc<Snapshot>,
    column: &str,
    target: ImportTarget<'_>,
    labels: BTreeMap<FrameId, L>,
    failures: Vec<anyhow::Error>,
) -> Result<Imported> {
    match target {
        ImportTarget::Area(area) => store_within(snapshot, column, area, labels, failures).await,
        _ => store_all(snapshot, column, target, labels, failures).await,
    }
}

/// Stores the objects of `labels` that are within an area, which is written as a video's `roi` is. A label that cannot
/// be decoded joins `failures` in the result.
async fn store_within<L: Label<Cell = Mask>>(
    snapshot: &Arc<Snapshot>,
    column: &str,
    area: &str,
    labels: BTreeMap<FrameId, L>,
    failures: Vec<anyhow::Error>,
) -> Result<Imported> {
    crate::tables::slice::check_masks(snapshot, column, "a correction of an area")?;
    let has_classes = is_classified(snapshot, column).await?;
    let mut imported = Imported { failures, ..Imported::default() };
    let mut edits = BTreeMap::new();
    for (frame, label) in labels {
        let video = snapshot.video(&frame.0).await?;
        let roi = Roi::parse(area, video.width as u32, video.height as u32);
        let roi = roi.with_context(|| format!("the area {area}, in '{}'", video.video))?;
        let mask = match label.decode(video) {
            Ok(mask) => mask,
            Err(error) => {
                imported.failures.push(error);
                continue;
            }
        };
        ensure!(
            mask.is_classified().zip(has_classes).is_none_or(|(ours, theirs)| ours == theirs),
            "only one of the column '{column}' and these masks has classes: see --classes"
        );
        imported.frames += 1;
        imported.with_instances += usize::from(mask.has_instances());
        imported.videos.insert(video.video.clone());
        edits.insert(frame, Edit::Mask(MaskEdit::of_area(&mask, roi.inside().context("the area has no pixels")?)));
    }
    corrections::edit(snapshot, snapshot.manifest.version, column, &edits).await?;
    Ok(imported)
}
