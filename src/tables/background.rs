//! The column `background` of `frames`: each pixel's median over frames from all through a video. It is computed from a
//! few segments (files of consecutive frames), and cached.

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use framelake_analysis::image::median::median;
use framelake_analysis::image::{Image, encoding};
use framelake_infer::Frame;
use framelake_lake::cells::image;
use framelake_lake::entries::Segment;
use framelake_lake::{FileRef, Store, cache, hash_of, parquet_file, segment};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The revision is part of the cache key. Raise it whenever the computation changes.
const REVISION: u32 = 1;
/// The most segments to sample. They are few, since a whole segment is read for any of its frames.
const MAX_SAMPLED_SEGMENTS: usize = 9;
/// The most frames that the median is taken over.
const MAX_SAMPLED_FRAMES: usize = 27;
/// This many of the sampled segments are in memory at once.
const CONCURRENT_READS: usize = 3;
/// A shorter video has no background, since the median of so few frames would still show their objects.
const MIN_FRAMES: i64 = 3;

/// The plan for one video's background. Making the plan reads nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Background {
    /// The background's key in the lake's cache.
    pub key: String,
    /// The pixel files of the sampled segments. A video that is too short has none.
    sources: Vec<FileRef>,
}

/// Up to `count` of the numbers below `all`, each in the middle of an equal share.
pub fn spread(all: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(all);
    (0..count).map(move |i| (2 * i + 1) * all / (2 * count))
}

impl Background {
    /// Plans the background of the video whose segments, all of them, are `segments`.
    pub fn of(segments: &[&Segment]) -> Self {
        let chosen = || spread(segments.len(), MAX_SAMPLED_SEGMENTS).map(|i| segments[i]);
        if segments.iter().map(|segment| segment.frames()).sum::<i64>() < MIN_FRAMES {
            return Self { key: hash_of(&"no background"), sources: vec![] };
        }
        Self {
            key: hash_of(&("background", REVISION, chosen().map(|segment| &segment.id).collect::<Vec<_>>())),
            sources: chosen().map(|segment| segment.pixels.clone()).collect(),
        }
    }

    /// Repeats the background `rows` times, as cells of [`image::borrowed_type`] that share their bytes. A video that
    /// is too short gives NULL.
    pub async fn read(&self, store: &Store, rows: usize) -> Result<ArrayRef> {
        if self.sources.is_empty() {
            return Ok(arrow::array::new_null_array(&image::borrowed_type(), rows));
        }
        let one = store.backgrounds.get_or_insert_async(&self.key, self.load(store)).await?;
        let borrowed = arrow::compute::cast(one.column(0), &image::borrowed_type())?;
        Ok(arrow::compute::take(&borrowed, &arrow::array::UInt32Array::from_value(0, rows), None)?)
    }

    /// Reads the background's one row from the lake's cache, or computes it.
    async fn load(&self, store: &Store) -> Result<RecordBatch> {
        let file = match cache::get(store, &self.key, "background").await {
            Some(file) => file,
            None => {
                let file = self.compute(store).await?;
                cache::put(store, &self.key, "background", &file).await;
                file
            }
        };
        parquet_file::parse_all(file)?.context("the background is empty")
    }

    /// The background as one compressed frame, if the video has one.
    pub async fn frame(&self, store: &Store) -> Result<Option<Frame>> {
        image::encoded_bytes(&self.read(store, 1).await?, 0)
    }

    /// Computes the background, as a Parquet file of one row.
    async fn compute(&self, store: &Store) -> Result<Bytes> {
        let total: i64 = self.sources.iter().map(|source| source.rows).sum();
        let mut wanted = spread(total as usize, MAX_SAMPLED_FRAMES).peekable();
        let mut first = 0;
        let mut reads = Vec::new();
        for source in &self.sources {
            let end = first + source.rows as usize;
            let rows = wanted.peeking_take_while(|&row| row < end).map(|row| row - first).collect_vec();
            reads.push(read_frames(store, source, rows));
            first = end;
        }
        let frames: Vec<Image> = futures::stream::iter(reads).buffered(CONCURRENT_READS).try_concat().await?;
        tokio::task::spawn_blocking(move || {
            let median = median(&frames);
            let cell = image::to_array(median.shape, &[encoding::encode(&median)?]);
            parquet_file::write(&RecordBatch::try_from_iter([("image", cell)])?, parquet_file::properties())
        })
        .await?
    }
}

/// Decodes some rows of a segment's file.
async fn read_frames(store: &Store, source: &FileRef, rows: Vec<usize>) -> Result<Vec<Image>> {
    let fetched = store.fetch(source).await?;
    tokio::task::spawn_blocking(move || {
        let images = segment::images(&fetched)?;
        rows.into_iter().map(|row| image::get(&images, row)?.context("no image")).collect()
    })
    .await?
}
