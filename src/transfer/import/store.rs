//! Lays imported labels over a column's existing values, and commits them. The values are stored in sidecars: one file
//! for each column and segment, which is a file of a video's consecutive frames.

use super::cell::Cell;
use super::label::{ImportTarget, Imported, Label};
use crate::tables::slice;
use crate::transfer::matching::FrameId;
use anyhow::{Result, bail, ensure};
use arrow::datatypes::DataType;
use framelake_lake::cells::{mask, type_name};
use framelake_lake::entries::{Segment, Sidecar};
use framelake_lake::sidecar::SidecarValues;
use framelake_lake::{Column, Draft, Entry, Snapshot, Writer, pack};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Stores `labels` in the column `name`, in one commit. A label that cannot be decoded joins `failures` in the result.
pub(super) async fn store_all<L: Label>(
    snapshot: &Arc<Snapshot>,
    name: &str,
    target: ImportTarget<'_>,
    labels: BTreeMap<FrameId, L>,
    failures: Vec<anyhow::Error>,
) -> Result<Imported> {
    let before = snapshot.manifest.columns.get(name);
    let data_type = L::Cell::DATA_TYPE();
    let old = match (target, before) {
        (ImportTarget::Corrections, _) => {
            slice::check_masks_or_boxes(snapshot, name, "a correction")?;
            snapshot.corrections(name).await?
        }
        (ImportTarget::Area(_), _) => bail!("only masks can be corrected in an area"),
        (ImportTarget::Column, None) => &BTreeMap::new(),
        (ImportTarget::Column, Some(column)) => {
            ensure!(
                column.definition.is_none(),
                "the column '{name}' is computed by an expression: import into another, or use `framelake correct`"
            );
            snapshot.sidecars(name).await?
        }
    };
    if let Some(held) = before.map(Column::data_type).transpose()? {
        ensure!(
            held == data_type,
            "the column '{name}' has the type {}, but these files give {}: import them into another",
            type_name(&held),
            type_name(&data_type)
        );
    }
    let is_classified = match before {
        Some(_) if data_type == mask::data_type() => is_classified(snapshot, name).await?,
        _ => None,
    };
    let videos = snapshot.videos().await?;
    let mut imported = Imported { failures, type_name: type_name(&data_type), ..Imported::default() };

    let work = async |writer: &Writer| {
        let mut sidecars = Vec::new();
        for segment in snapshot.segments().await?.values() {
            let end = (segment.video.clone(), segment.first_frame + segment.frames());
            let in_segment = labels.range(segment.key()..end).collect_vec();
            let decoded: Vec<_> = in_segment
                .par_iter()
                .map(|((_, frame), label)| Ok((*frame, label.decode(&videos[&segment.video])?)))
                .collect();
            let (cells, failures): (Vec<_>, Vec<_>) = decoded.into_iter().partition_result();
            imported.failures.extend(failures);
            if let Some(held) =
                is_classified.filter(|&held| cells.iter().any(|(_, cell)| cell.is_classified() == Some(!held)))
            {
                let (ours, theirs, advice) =
                    if held { ("have", "none", "pass") } else { ("have no", "them", "leave out") };
                bail!(
                    "the masks in '{name}' {ours} classes, but these have {theirs}: {advice} --classes, or use another column"
                );
            }
            if !cells.is_empty() {
                sidecars.extend(write_sidecar(writer, segment, old.get(&segment.key()), cells, &mut imported).await?);
            }
        }
        commit(writer, snapshot, name, target, &data_type, sidecars).await
    };
    Writer::run(snapshot, "import", work).await?;
    Ok(imported)
}

/// Whether the column's first non-empty mask has classes. Scores would go wrong in a column with both kinds of mask.
pub async fn is_classified(snapshot: &Snapshot, name: &str) -> Result<Option<bool>> {
    for sidecar in snapshot.sidecars(name).await?.values() {
        let values = SidecarValues::read(&snapshot.store, &sidecar.file).await?.values;
        for row in 0..values.len() {
            if let Some(answer) = mask::get(&values, row)?.and_then(|mask| mask.is_classified()) {
                return Ok(Some(answer));
            }
        }
    }
    Ok(None)
}

/// Commits the new sidecars, unless another command has changed the column or removed a video since the version
/// `started`.
async fn commit(
    writer: &Writer,
    started: &Arc<Snapshot>,
    name: &str,
    target: ImportTarget<'_>,
    data_type: &DataType,
    mut sidecars: Vec<Sidecar>,
) -> Result<()> {
    if sidecars.is_empty() {
        return Ok(());
    }
    pack::compact(writer, &mut sidecars).await?;
    let before = started.manifest.columns.get(name);
    let draft = async |latest: &Snapshot| {
        ensure!(
            latest.manifest.columns.get(name) == before,
            "another run changed the column '{name}' meanwhile: import again"
        );
        ensure!(
            latest.still_fitting(started, &sidecars).await?.len() == sidecars.len(),
            "another run removed a video meanwhile: import again"
        );
        if target == ImportTarget::Corrections {
            let mut all = latest.corrections(name).await?.clone();
            all.extend(sidecars.iter().map(|sidecar| (sidecar.key(), sidecar.clone())));
            let corrections = vec![(name.into(), all.into_values().collect())];
            return Ok(Draft { change: format!("correct {name}"), corrections, ..Draft::default() });
        }
        let column = before.cloned().map_or_else(|| Column::new(data_type, None), Ok)?;
        let columns = vec![(name.into(), column, sidecars.clone())];
        Ok(Draft { change: format!("import {name}"), columns, ..Draft::default() })
    };
    writer.commit(started.clone(), draft).await?;
    writer.tidy(&sidecars).await;
    Ok(())
}

/// Writes a segment's sidecar with `new` laid over `old`, and counts it in `imported`. Returns None if nothing changes.
async fn write_sidecar<C: Cell>(
    writer: &Writer,
    segment: &Segment,
    old: Option<&Sidecar>,
    new: Vec<(i64, C)>,
    imported: &mut Imported,
) -> Result<Option<Sidecar>> {
    let mut cells = vec![None; segment.frames() as usize];
    // These are the areas of the corrections that cover only a part of their frames.
    let mut areas = vec![None; cells.len()];
    if let Some(old) = old {
        let SidecarValues { values, checked, .. } = SidecarValues::read(writer.store(), &old.file).await?;
        cells = (0..values.len()).map(|row| C::GET(&values, row)).try_collect()?;
        if let Some(checked) = checked {
            areas = (0..checked.len()).map(|row| mask::get(&checked, row)).try_collect()?;
        }
    }
    imported.videos.insert(segment.video.clone());
    let mut changed = false;
    for (frame, label) in new {
        let row = (frame - segment.first_frame) as usize;
        let cell = &mut cells[row];
        changed |= areas[row].take().is_some();
        imported.frames += 1;
        imported.with_instances += usize::from(label.has_instances());
        if cell.as_ref() != Some(&label) {
            imported.replaced += usize::from(cell.replace(label).is_some());
            changed = true;
        }
    }
    if !changed {
        return Ok(None);
    }
    let checked = Some(mask::to_array(&areas));
    let values = SidecarValues { checked, ..SidecarValues::without_errors(C::to_array(&cells)?) };
    let file = writer.put("sidecars", ".parquet", values.to_bytes()?, cells.len()).await?;
    let labelled = cells.iter().flatten().count() as i64;
    Ok(Some(Sidecar {
        video: segment.video.clone(),
        first_frame: segment.first_frame,
        key: None,
        labelled,
        nulls: None,
        failed: 0,
        run_id: writer.run_id().into(),
        file,
    }))
}
