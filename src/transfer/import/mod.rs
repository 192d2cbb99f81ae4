//! Imports labels (masks, boxes or circles) from files into a column of `frames`. They are source data, and are never
//! recomputed.

mod cell;
mod circles;
mod coco;
mod label;
mod masks;
mod memory;
mod partial;
mod store;

pub use super::matching::Naming;
pub use circles::Conventions;
pub use coco::{ObjectFormat, Options as ObjectOptions};
pub use label::{ImportTarget, Imported};
pub use memory::{FrameMask, import_masks};
pub use store::is_classified;

use super::matching::FrameIndex;
use crate::tables::slice;
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::dialect::Dialect;
use framelake_formats::classes::Classes;
use framelake_formats::mask_png::Values;
use framelake_lake::Snapshot;
use partial::store_masks;
use std::path::Path;
use std::sync::Arc;
use store::store_all;

/// The format of the label files, with the options for it.
pub enum Format {
    /// PNG masks. If the flag is true, each pixel value is an instance even if it lies in several places.
    Png(Option<Naming>, bool),
    RleCsv(Option<Dialect>),
    Circles(Conventions),
    Objects(ObjectOptions),
}

/// Imports the labels at `path` into the column `name`. Frames that the files do not mention keep what they have. With
/// `classes`, masks are stored with those classes.
pub async fn import(
    snapshot: Arc<Snapshot>,
    name: &str,
    path: &Path,
    format: Format,
    classes: Option<Classes>,
    target: ImportTarget<'_>,
) -> Result<Imported> {
    snapshot.check_exists()?;
    slice::check_column_name(&snapshot.manifest, name)?;
    let frames = FrameIndex::load(&snapshot).await?;
    let mut failures = Vec::new();
    let file = || path.display().to_string();
    let masks = match format {
        Format::Png(naming, are_instances) => {
            let stated = if are_instances { Values::Instances } else { Values::Unstated };
            let values = classes.as_ref().map_or(stated, |classes| Values::Classes(classes.highest()));
            masks::find_files(path, &frames, naming, values, &mut failures)
        }
        Format::RleCsv(dialect) => masks::find_rows(path, &frames, dialect, classes.as_ref(), &mut failures),
        Format::Circles(conventions) => {
            let circles = circles::find(path, &frames, conventions, &mut failures)?;
            ensure!(!circles.is_empty() || !failures.is_empty(), "{}: it holds no circles", file());
            if conventions.mm_per_px.is_none() {
                circles::check_scale(&snapshot, &circles).await.with_context(file)?;
            }
            return store_all(&snapshot, name, target, circles, failures).await;
        }
        Format::Objects(options) => {
            let dataset = coco::read(path, &options, classes.as_ref(), &mut failures)?;
            // YOLO's boxes need `classes` for their names, which does not make them masks.
            let mut objects = dataset.pictures.iter().flat_map(|picture| &picture.annotations);
            let are_boxes = options.format == ObjectFormat::Yolo && !objects.any(|object| object.has_outline());
            let as_masks = match target {
                ImportTarget::Column => options.as_masks || (classes.is_some() && !are_boxes) || dataset.holds_masks,
                _ => snapshot.column(name)?.data_type()? != framelake_lake::cells::boxes::data_type(),
            };
            let boxes = coco::find(path, dataset, &frames, options.naming, &mut failures)?;
            if !as_masks {
                return store_all(&snapshot, name, target, boxes, failures).await;
            }
            let masks = boxes.into_iter().map(|(frame, boxes)| (frame, coco::AsMask(boxes, classes.clone()))).collect();
            return store_masks(&snapshot, name, target, masks, failures).await;
        }
    };
    let masks = masks.with_context(file)?;
    ensure!(
        !masks.is_empty() || !failures.is_empty(),
        "{}: it holds no masks in that format. Circles need --format circles",
        file()
    );
    store_masks(&snapshot, name, target, masks, failures).await
}
