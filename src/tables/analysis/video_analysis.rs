//! What every per-video analysis has: inputs, a cache key and tables.
//!
//! An analysis reads one column of one video through slices. A slice names the files of one segment, which is a file of
//! consecutive frames.

use super::cache::{self, CacheFile};
use crate::tables::slice::{self, Slice};
use anyhow::Result;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use framelake_analysis::measure::ShotSettings;
use framelake_lake::entries::Video;
use framelake_lake::{Snapshot, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The input of an analysis: one video, with the files that hold one column for its segments.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VideoColumn {
    pub video: Video,
    pub column: String,
    pub slices: Vec<Slice>,
}

/// The analysis of one video. It is serialised as JSON into a query's plan, so that any executor can compute it.
#[async_trait]
pub trait VideoAnalysis: Serialize + DeserializeOwned + Send + Sync {
    /// The user's settings, which are the same for all videos of a query.
    type Parameters: Copy + Serialize + DeserializeOwned + Send + Sync;
    /// The rows of all its tables.
    type Results: Send + 'static;
    /// The type of the column that it reads.
    const CELL_TYPE: fn() -> DataType;
    /// What it does, for the error about a column of another type.
    const PURPOSE: &str;

    fn new(input: VideoColumn, parameters: Self::Parameters) -> Self;

    fn input(&self) -> &VideoColumn;

    /// The hash of all that the cached results depend on.
    fn key(&self) -> Result<String>;

    async fn compute(&self, store: &Store) -> Result<Self::Results>;

    /// A cache file for each table.
    fn encode(results: &Self::Results) -> Result<Vec<CacheFile>>;

    /// The schema for reading only the analysed column.
    fn cell_schema(&self) -> SchemaRef {
        slice::single_column_schema(&self.input().column, Self::CELL_TYPE())
    }

    /// The analysis of each wanted video. Nothing is computed yet.
    async fn list(
        snapshot: &Snapshot,
        column: &str,
        parameters: Self::Parameters,
        is_wanted: impl for<'v> Fn(&'v str) -> bool + Send + Sync,
    ) -> Result<Vec<Self>> {
        slice::check_cells(snapshot, column, &Self::CELL_TYPE(), Self::PURPOSE)?;
        let videos = snapshot.videos().await?;
        let slices = Slice::list(snapshot, &slice::single_column_schema(column, Self::CELL_TYPE()), is_wanted).await?;
        let analysis = |slices: &[Slice]| {
            let video = videos[&slices[0].segment.video].clone();
            Self::new(VideoColumn { video, column: column.into(), slices: slices.to_vec() }, parameters)
        };
        Ok(slices.chunk_by(|a, b| a.segment.video == b.segment.video).map(analysis).collect())
    }

    /// The rows of one table, from the cache. On a miss, all tables are computed and cached.
    async fn rows<Row: ResultRow<Self>>(&self, store: &Store) -> Result<Vec<Row>> {
        let rows = match cache::read(store, &self.key()?, Row::TABLE).await? {
            Some(rows) => rows,
            None => self.compute_and_cache(store).await?,
        };
        Ok(self.calibrated(rows))
    }

    /// Computes and caches all tables, and gives the rows of one, which are not yet calibrated.
    async fn compute_and_cache<Row: ResultRow<Self>>(&self, store: &Store) -> Result<Vec<Row>> {
        let results = self.compute(store).await?;
        let encode = Self::encode as fn(&Self::Results) -> Result<Vec<CacheFile>>;
        let (files, results) = tokio::task::spawn_blocking(move || (encode(&results), results)).await?;
        let files: Vec<CacheFile> = files?;
        cache::write(store, &self.key()?, &files).await;
        Ok(Row::take(results))
    }

    /// Applies the video's settings to rows as they are cached.
    fn calibrated<Row: ResultRow<Self>>(&self, mut rows: Vec<Row>) -> Vec<Row> {
        let settings = self.input().video.shot_settings();
        rows.iter_mut().for_each(|row| row.calibrate(settings));
        rows
    }
}

/// A row of one of the tables that the analysis `A` makes.
pub trait ResultRow<A: VideoAnalysis>: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The table's name in the cache.
    const TABLE: &str;

    /// Picks this table's rows from all the results.
    fn take(results: A::Results) -> Vec<Self>;

    /// Fills in physical units as a row is read, so that a new scale needs no new analysis.
    fn calibrate(&mut self, _: ShotSettings) {}

    fn to_file(rows: &[Self]) -> Result<CacheFile> {
        CacheFile::encode(Self::TABLE, rows)
    }
}
