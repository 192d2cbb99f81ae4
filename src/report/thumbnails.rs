//! A small picture of each shot's busiest frame with its mask. Making one reads a whole file of frames, so it is kept
//! in the lake's cache beside the shot's tracks.

use super::shot_data::ShotData;
use crate::display::Reader;
use crate::tables::analysis::{VideoAnalysis, VideoColumn};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use framelake_formats::preview;
use framelake_lake::{Snapshot, cache};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

const CACHE_NAME: &str = "thumbnail";

/// The front end's `Thumbnail` for each of these shots.
pub async fn make(
    reader: &Reader,
    snapshot: &Snapshot,
    entries: impl Iterator<Item = &ShotData>,
) -> Result<Vec<Value>> {
    let thumbnail = async |entry: &ShotData| {
        let jpeg = BASE64_STANDARD.encode(jpeg(reader, snapshot, entry).await?);
        anyhow::Ok(json!({ "video": entry.shot.video, "frame": entry.fragments.busiest_frame, "jpeg": jpeg }))
    };
    futures::stream::iter(entries).map(thumbnail).buffered(2 * rayon::current_num_threads()).try_collect().await
}

async fn jpeg(reader: &Reader, snapshot: &Snapshot, entry: &ShotData) -> Result<Vec<u8>> {
    let key = entry.analysis.key()?;
    if let Some(cached) = cache::get(&snapshot.store, &key, CACHE_NAME).await {
        return Ok(cached.into());
    }
    let VideoColumn { video, column, .. } = &entry.analysis.input;
    let frame = entry.fragments.busiest_frame;
    let image = reader.image(snapshot, &video.video, frame).await?;
    let mask = reader.mask(snapshot, column, &video.video, frame).await?;
    let jpeg = tokio::task::spawn_blocking(move || preview::thumbnail(&image, mask.as_ref())).await??;
    cache::put(&snapshot.store, &key, CACHE_NAME, &jpeg).await;
    Ok(jpeg)
}
