//! Reads the table `frames`, one slice at a time.
//!
//! A segment is a file of one video's consecutive frames. Its stamps are the frames' times and numbers, and a sidecar
//! is a file with one label column's values for it. A slice is one segment's rows: those files side by side, with no
//! join.

use super::background::Background;
use anyhow::{Context, Result};
use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray, new_null_array,
};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use framelake_analysis::image::thermal::Calibration;
use framelake_formats::video::{Stamp, Timing};
use framelake_lake::cells::{boxes, calibration, image, mask, type_name};
use framelake_lake::corrections::{self, Corrected};
use framelake_lake::entries::Segment;
use framelake_lake::sidecar::SidecarValues;
use framelake_lake::{Entry, Fetched, FileRef, Manifest, Snapshot, Store, rows, segment};
use futures::future::try_join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const IMAGE: &str = "image";
pub const BACKGROUND: &str = "background";
pub const CALIBRATION: &str = "calibration";
/// The two columns that `frames('COLUMN')` adds.
pub const CORRECTED: &str = "corrected";
pub const CHECKED: &str = "checked";
/// The columns that identify a frame. They come from the lake's index, so no file is read for them.
pub const KEY_COLUMNS: [&str; 2] = ["video", "frame"];
/// The columns that come from a segment's stamps.
pub const STAMPS: [&str; 5] = ["camera_frame", "time_s", "exposure_s", "tick", "source_file"];

/// The schema of `frames`.
pub fn schema(manifest: &Manifest) -> Result<SchemaRef> {
    use DataType::{Float64, Int64, Utf8};
    let types = [Utf8, Int64, Int64, Float64, Float64, Int64, Utf8, image::data_type(), image::data_type()];
    let types = types.into_iter().chain([calibration::data_type()]);
    let mut fields: Vec<Field> =
        built_in().zip(types).map(|(name, data_type)| Field::new(name, data_type, true)).collect();
    for (name, column) in &manifest.columns {
        fields.push(Field::new(name, column.data_type()?, true));
    }
    Ok(Arc::new(Schema::new(fields)))
}

/// The schema of `frames('COLUMN')`, whose two further columns hide any label columns of their names.
pub fn reviewed_fields(manifest: &Manifest) -> Result<Fields> {
    let added = [Field::new(CORRECTED, DataType::Boolean, true), Field::new(CHECKED, mask::data_type(), true)];
    let all = schema(manifest)?;
    let kept = all.fields().iter().filter(|field| ![CORRECTED, CHECKED].contains(&field.name().as_str()));
    Ok(kept.cloned().chain(added.map(Arc::new)).collect())
}

/// The names of the columns that every lake has, in the schema's order.
fn built_in() -> impl Iterator<Item = &'static str> {
    KEY_COLUMNS.into_iter().chain(STAMPS).chain([IMAGE, BACKGROUND, CALIBRATION])
}

/// Refuses a name for a label column that is empty, is built in, or differs from another's only in case.
pub fn check_column_name(manifest: &Manifest, name: &str) -> Result<()> {
    let is_twin = |other: &&String| !manifest.columns.contains_key(name) && other.to_lowercase() == name.to_lowercase();
    if let Some(twin) = manifest.columns.keys().find(is_twin) {
        anyhow::bail!(
            "the lake has a column '{twin}', which SQL would confuse with '{name}': spell it alike, or choose another name"
        );
    }
    anyhow::ensure!(!name.trim().is_empty(), "a column needs a name");
    anyhow::ensure!(
        built_in().all(|taken| !taken.eq_ignore_ascii_case(name)),
        "'{name}' is a built-in column of frames: choose another name"
    );
    Ok(())
}

/// Refuses a column that does not hold masks. `purpose` begins the error's message.
pub fn check_masks(snapshot: &Snapshot, column: &str, purpose: &str) -> Result<()> {
    check_cells(snapshot, column, &mask::data_type(), purpose)
}

/// Refuses a column that holds neither masks nor boxes, and otherwise gives its type.
pub fn check_masks_or_boxes(snapshot: &Snapshot, column: &str, purpose: &str) -> Result<DataType> {
    snapshot.check_exists()?;
    let data_type = snapshot.column(column)?.data_type()?;
    anyhow::ensure!(
        [mask::data_type(), boxes::data_type()].contains(&data_type),
        "{purpose} needs a column of masks or boxes, and '{column}' is not one"
    );
    Ok(data_type)
}

/// Refuses a column whose type is not `wanted`. `purpose` begins the error's message.
pub fn check_cells(snapshot: &Snapshot, column: &str, wanted: &DataType, purpose: &str) -> Result<()> {
    snapshot.check_exists()?;
    let cells = if *wanted == mask::data_type() { "masks".into() } else { type_name(wanted) };
    anyhow::ensure!(
        snapshot.column(column)?.data_type()? == *wanted,
        "{purpose} needs a column of {cells}, and '{column}' is not one"
    );
    Ok(())
}

/// A schema of one nullable column.
pub fn single_column_schema(column: &str, data_type: DataType) -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new(column, data_type, true)]))
}

/// The named columns of `schema`.
pub fn project<'a>(schema: &Schema, names: impl IntoIterator<Item = &'a str>) -> Result<SchemaRef> {
    let fields = names.into_iter().map(|name| schema.field_with_name(name).cloned());
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>, _>>()?)))
}

/// All that is needed to read some columns of one segment. It is a unit of work, so it travels in plans as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slice {
    pub segment: Segment,
    pub timing: Timing,
    /// The content hash of the whole video.
    pub content: String,
    /// The sidecar of each wanted column that has values in this segment.
    pub sidecars: BTreeMap<String, FileRef>,
    /// The file of corrections (a user's replacement labels) of each wanted column that has any in this segment.
    pub corrections: BTreeMap<String, FileRef>,
    /// The video's background, if that column is wanted.
    pub background: Option<Background>,
    /// The video's temperature calibration, if it has one and that column is wanted.
    pub calibration: Option<Calibration>,
    /// What the columns `corrected` and `checked` are read from, in a scan of `frames('COLUMN')`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}

/// One label column's files for a segment, from which to tell what users have corrected and checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Review {
    pub own: Option<FileRef>,
    pub corrections: Option<FileRef>,
    pub width: u32,
    pub height: u32,
}

impl Review {
    /// The column `corrected` or `checked`, for a segment of this many frames.
    async fn read(&self, store: &Store, name: &str, frames: usize) -> Result<ArrayRef> {
        let corrections = match &self.corrections {
            Some(file) => corrections::read(store, file).await?,
            None => vec![Corrected::none(&mask::data_type()); frames],
        };
        if name == CHECKED {
            let areas = corrections.iter().map(|corrected| corrected.checked(self.width, self.height));
            return Ok(mask::to_array(&areas.collect::<Result<Vec<_>>>()?));
        }
        let own = match self.own.as_ref().filter(|_| self.corrections.is_some()) {
            Some(file) => Some(SidecarValues::read(store, file).await?.values),
            None => None,
        };
        let is_changed = |(row, corrected): (usize, &Corrected)| match &own {
            Some(own) => corrected.changes(own.slice(row, 1)),
            None => Ok(corrected.is_some()),
        };
        let changed: Vec<bool> = corrections.iter().enumerate().map(is_changed).try_collect()?;
        Ok(Arc::new(BooleanArray::from(changed)))
    }
}

/// A slice's columns as fetched from the store, with the pixels not yet checked or parsed.
pub struct FetchedSlice {
    schema: SchemaRef,
    columns: Vec<FetchedColumn>,
    rows: usize,
    /// The video and frames, for error messages.
    description: String,
}

/// One fetched column: an array, or a pixel file that is still to be parsed.
enum FetchedColumn {
    Ready(ArrayRef),
    Pixels(Fetched),
}

impl FetchedSlice {
    /// Checks and parses the pixels. This is the part of reading that takes CPU time.
    pub fn into_batch(self) -> Result<RecordBatch> {
        let array = |(column, field): (FetchedColumn, &FieldRef)| match column {
            FetchedColumn::Ready(array) => anyhow::Ok(array),
            FetchedColumn::Pixels(file) => Ok(arrow::compute::cast(&segment::images(&file)?, field.data_type())?),
        };
        let arrays =
            self.columns.into_iter().zip(self.schema.fields()).map(array).try_collect().context(self.description)?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(self.schema, arrays, &options)?)
    }
}

impl Slice {
    /// The slices of the videos that `wanted` keeps, in order, for reading `columns`.
    pub async fn list(snapshot: &Snapshot, columns: &Schema, wanted: impl Fn(&str) -> bool) -> Result<Vec<Self>> {
        let (videos, segments) = futures::try_join!(snapshot.videos(), snapshot.segments())?;
        let mut labels = Vec::new();
        for name in columns
            .fields()
            .iter()
            .map(|field| field.name())
            .filter(|name| snapshot.manifest.columns.contains_key(*name))
        {
            labels.push((name, [snapshot.sidecars(name).await?, snapshot.corrections(name).await?]));
        }
        let mut slices = Vec::new();
        for own in
            segments.values().filter(|segment| wanted(&segment.video)).collect_vec().chunk_by(|a, b| a.video == b.video)
        {
            let name = &own[0].video;
            let video =
                videos.get(name).with_context(|| format!("the index has frames of '{name}' but no such video"))?;
            let background = columns.index_of(BACKGROUND).is_ok().then(|| Background::of(own));
            let calibration = columns.index_of(CALIBRATION).map_or(Ok(None), |_| video.calibration());
            let calibration = calibration.with_context(|| format!("the video '{name}'"))?;
            slices.extend(own.iter().map(|&segment| {
                let key = segment.key();
                let [sidecars, corrections] = [0, 1].map(|kind| {
                    labels
                        .iter()
                        .filter_map(|&(name, tables)| Some((name.clone(), tables[kind].get(&key)?.file.clone())))
                        .collect()
                });
                Self {
                    segment: segment.clone(),
                    timing: video.timing.clone(),
                    content: video.content.clone(),
                    sidecars,
                    corrections,
                    background: background.clone(),
                    calibration,
                    review: None,
                }
            }));
        }
        Ok(slices)
    }

    /// The numbers of the segment's frames.
    pub fn frames(&self) -> std::ops::Range<i64> {
        self.segment.first_frame..self.segment.first_frame + self.segment.frames()
    }

    /// Reads only the files that `columns` need.
    pub async fn read(&self, store: &Store, columns: &SchemaRef) -> Result<RecordBatch> {
        let arrived = self.fetch(store, columns).await?;
        tokio::task::spawn_blocking(|| arrived.into_batch()).await?
    }

    /// Fetches the files that `columns` need. This is the part of reading that waits for the store.
    pub async fn fetch(&self, store: &Store, columns: &SchemaRef) -> Result<FetchedSlice> {
        let stamps = tokio::sync::OnceCell::new();
        let count = self.segment.frames() as usize;
        let column = async |field: &Field| -> Result<FetchedColumn> {
            Ok(FetchedColumn::Ready(match field.name().as_str() {
                "video" => Arc::new(StringArray::new_repeated(&self.segment.video, count)) as ArrayRef,
                "frame" => Arc::new(Int64Array::from_iter_values(self.frames())),
                IMAGE => return store.fetch(&self.segment.pixels).await.map(FetchedColumn::Pixels),
                BACKGROUND => {
                    let background = self.background.as_ref().context("no background was planned")?;
                    arrow::compute::cast(&background.read(store, count).await?, field.data_type())?
                }
                CALIBRATION => calibration::repeated(self.calibration, count),
                name if STAMPS.contains(&name) => self
                    .stamp_column(name, stamps.get_or_try_init(|| segment::read_stamps(store, &self.segment)).await?)?,
                name @ (CORRECTED | CHECKED) if let Some(review) = &self.review => {
                    review.read(store, name, count).await?
                }
                _ => self.read_label(store, field).await?,
            }))
        };
        let mut reads = Vec::new();
        for field in columns.fields() {
            reads.push(column(field));
        }
        let video = &self.segment.video;
        let frames = self.frames();
        let description = format!("video '{video}', frames {} to {}", frames.start, frames.end - 1);
        let arrived = try_join_all(reads).await.with_context(|| description.clone())?;
        Ok(FetchedSlice { schema: columns.clone(), columns: arrived, rows: count, description })
    }

    /// A label column's values, with corrections in place of those that they replace.
    async fn read_label(&self, store: &Store, field: &Field) -> Result<ArrayRef> {
        let own = match self.sidecars.get(field.name()) {
            Some(file) => SidecarValues::read(store, file).await?.values,
            None => new_null_array(field.data_type(), self.segment.frames() as usize),
        };
        let Some(corrections) = self.read_corrections(store, field.name()).await? else { return Ok(own) };
        corrections::overlay(&corrections, &own)
    }

    /// A column's correction for each frame, or None if the segment has none.
    pub async fn read_corrections(&self, store: &Store, column: &str) -> Result<Option<Vec<Corrected>>> {
        let Some(file) = self.corrections.get(column) else { return Ok(None) };
        Ok(Some(corrections::read(store, file).await?))
    }

    /// One of the columns in `STAMPS`.
    fn stamp_column(&self, name: &str, stamps: &[Stamp]) -> Result<ArrayRef> {
        if name == "time_s" {
            return Ok(Arc::new(stamps.iter().map(|stamp| self.timing.time_s(stamp)).collect::<Float64Array>()));
        }
        Ok(rows::to_batch(stamps)?[name].clone())
    }
}
