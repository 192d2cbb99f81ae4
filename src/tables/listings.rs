//! The rows of the small tables `videos`, `models` and `errors`, which are made from the lake's index without reading
//! any pixels.

use anyhow::Result;
use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use framelake_lake::metadata::{MetadataType, as_number};
use framelake_lake::sidecar::SidecarValues;
use framelake_lake::{Manifest, Snapshot, rows};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use std::sync::{Arc, LazyLock};

/// The fixed columns of `videos`. The user's metadata columns follow them.
#[derive(Serialize, Deserialize)]
struct VideoRow {
    video: String,
    campaign: Option<String>,
    frames: i64,
    width: i64,
    height: i64,
    channels: i64,
    bit_depth: i64,
    fps: Option<f64>,
    fps_source: Option<String>,
    mm_per_px: Option<f64>,
    source: String,
}

/// The names of the fixed columns of `videos`, which no metadata column may take.
pub fn reserved_video_columns() -> impl Iterator<Item = &'static str> {
    static FIELDS: LazyLock<Fields> = LazyLock::new(rows::fields::<VideoRow>);
    FIELDS.iter().map(|field| field.name().as_str())
}

/// The schema of `videos`: the fixed columns, then the metadata columns.
pub fn video_fields(manifest: &Manifest) -> Fields {
    let entry = |(name, kind): (&str, MetadataType)| {
        Arc::new(Field::new(name, if kind == MetadataType::Number { DataType::Float64 } else { DataType::Utf8 }, true))
    };
    rows::fields::<VideoRow>().iter().cloned().chain(manifest.metadata_columns().map(entry)).collect()
}

/// All rows of `videos`.
pub async fn videos(snapshot: &Snapshot) -> Result<RecordBatch> {
    let videos = snapshot.videos().await?;
    let rows = videos.values().cloned().map(|video| VideoRow {
        video: video.video,
        campaign: video.campaign,
        frames: video.frames,
        width: video.width.into(),
        height: video.height.into(),
        channels: video.channels.into(),
        bit_depth: video.bit_depth.into(),
        fps: video.timing.fps(),
        fps_source: video.timing.source().map(String::from),
        mm_per_px: video.mm_per_px,
        source: video.source,
    });
    let entry = |(name, kind): (&str, MetadataType)| -> ArrayRef {
        let texts = videos.values().map(|video| video.metadata_value(name));
        match kind {
            MetadataType::Number => Arc::new(texts.map(|text| as_number(text?)).collect::<Float64Array>()),
            MetadataType::Text => Arc::new(texts.collect::<StringArray>()),
        }
    };
    let mut columns = rows::to_batch(&rows.collect::<Vec<_>>())?.columns().to_vec();
    columns.extend(snapshot.manifest.metadata_columns().map(entry));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(video_fields(&snapshot.manifest))), columns)?)
}

/// A row of `models`: one version of one model.
#[derive(Serialize, Deserialize)]
pub struct ModelRow {
    name: String,
    version: i64,
    is_current: bool,
    hash: String,
    /// The size of the graph and its weight files.
    bytes: i64,
    added_at: String,
    card: String,
}

pub async fn models(snapshot: &Snapshot) -> Result<Vec<ModelRow>> {
    let current = snapshot.current_models().await?;
    let rows = snapshot.models().await?.values().cloned().map(|model| ModelRow {
        is_current: current[&model.name].version == model.version,
        bytes: model.graph.size + model.weights.iter().map(|weights| weights.file.size).sum::<i64>(),
        name: model.name,
        version: model.version,
        hash: model.hash,
        added_at: model.added_at,
        card: model.card,
    });
    Ok(rows.collect())
}

/// A row of `errors`: a frame on which a column's expression failed.
#[derive(Serialize, Deserialize)]
pub struct ErrorRow {
    column_name: String,
    video: String,
    frame: i64,
    error: String,
    run_id: String,
}

/// All rows of `errors`, read from the sidecars (files of one column's values for consecutive frames) that have
/// failures.
pub async fn errors(snapshot: &Snapshot) -> Result<Vec<ErrorRow>> {
    let mut reads = Vec::new();
    for column in snapshot.manifest.columns.keys() {
        for sidecar in snapshot.sidecars(column).await?.values().filter(|sidecar| sidecar.failed > 0) {
            reads.push(async move {
                let errors = SidecarValues::read(&snapshot.store, &sidecar.file).await?.errors;
                let row = |frame, error: &str| ErrorRow {
                    column_name: column.clone(),
                    video: sidecar.video.clone(),
                    frame,
                    error: error.into(),
                    run_id: sidecar.run_id.clone(),
                };
                anyhow::Ok(
                    (sidecar.first_frame..)
                        .zip(&errors)
                        .filter_map(|(frame, error)| Some(row(frame, error?)))
                        .collect::<Vec<_>>(),
                )
            });
        }
    }
    futures::stream::iter(reads).buffered(16).try_concat().await
}
