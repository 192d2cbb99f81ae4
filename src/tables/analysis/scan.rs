//! The scan of `tracks`, `events` and the other analysis tables, whose unit of work is a video, or a cached
//! group of videos.
//!
//! A sighting is one region of a mask in one frame, and a row of `shots` sums up one video. A hot spot is a confident
//! box in one frame, an event links hot spots over time, and advice lists the frames that are most worth annotating.

use super::events::EventAnalysis;
use super::group::Source;
use super::tracks::{TrackAnalysis, warning_about};
use super::video_analysis::{ResultRow, VideoAnalysis};
use crate::tables::frames::videos_passing;
use crate::tables::units::{UnitExec, UnitTask};
use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use framelake_analysis::events::{Advice, Event, HotSpot};
use framelake_analysis::measure::{Shot, Sighting, Track};
use framelake_lake::{Snapshot, Store, rows};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A SQL table that an analysis makes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum AnalysisTable {
    Tracking(TrackTable),
    /// The number is the minimum score of a hot spot.
    Thermal(EventTable, f64),
}

/// The tables of `TrackAnalysis`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TrackTable {
    Sightings,
    Tracks,
    Shots,
}

/// The tables of `EventAnalysis`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum EventTable {
    HotSpots,
    Events,
    Advice,
}

impl AnalysisTable {
    pub fn fields(self) -> Fields {
        match self {
            Self::Tracking(TrackTable::Sightings) => rows::table_fields::<Sighting>(),
            Self::Tracking(TrackTable::Tracks) => rows::table_fields::<Track>(),
            Self::Tracking(TrackTable::Shots) => rows::table_fields::<Shot>(),
            Self::Thermal(EventTable::HotSpots, _) => rows::fields::<HotSpot>(),
            Self::Thermal(EventTable::Events, _) => rows::fields::<Event>(),
            Self::Thermal(EventTable::Advice, _) => rows::fields::<Advice>(),
        }
    }

    /// The plan that analyses `column` in each video that may pass the filters.
    pub(in crate::tables) async fn scan(
        self,
        snapshot: &Snapshot,
        session: &dyn Session,
        column: &str,
        projection: Vec<usize>,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let videos = videos_passing(snapshot, session, filters).await?;
        let is_wanted = |video: &str| videos.contains(video);
        let request = AnalysisRequest { lake_id: snapshot.manifest.lake_id.clone(), table: self, projection };
        let task = Arc::new(AnalysisTask { store: snapshot.store.clone(), request });
        let partitions = session.config().target_partitions();
        match self {
            Self::Tracking(table) => {
                let analyses = TrackAnalysis::list(snapshot, column, (), is_wanted).await?;
                UnitExec::over(task, &Source::plan(snapshot, analyses, (), table.cached_name()).await?, partitions)
            }
            Self::Thermal(table, min_score) => {
                let analyses = EventAnalysis::list(snapshot, column, min_score, is_wanted).await?;
                let sources = Source::plan(snapshot, analyses, min_score, table.cached_name()).await?;
                UnitExec::over(task, &sources, partitions)
            }
        }
    }
}

impl TrackTable {
    fn cached_name(self) -> &'static str {
        match self {
            Self::Sightings => Sighting::TABLE,
            Self::Tracks => Track::TABLE,
            Self::Shots => Shot::TABLE,
        }
    }

    /// One unit's rows.
    async fn read(self, source: &Source<TrackAnalysis>, store: &Arc<Store>) -> Result<RecordBatch> {
        match self {
            Self::Sightings => read_and_warn::<Sighting>(source, store, |_| false).await,
            Self::Tracks => read_and_warn::<Track>(source, store, |track| track.left_out).await,
            Self::Shots => read_and_warn::<Shot>(source, store, |shot| warning_about(shot).is_some()).await,
        }
    }
}

/// One unit's rows of a table of tracking. A video that could not be tracked, or is left out, is logged, since that
/// would not show. It has no rows, or its first is `suspect`.
async fn read_and_warn<Row: ResultRow<TrackAnalysis>>(
    source: &Source<TrackAnalysis>,
    store: &Arc<Store>,
    suspect: fn(&Row) -> bool,
) -> Result<RecordBatch> {
    let by_video = source.rows::<Row>(store).await?;
    let may_lack_results = |rows: &Vec<Row>| rows.first().is_none_or(suspect);
    if by_video.iter().any(may_lack_results) {
        let shots = source.rows::<Shot>(store).await?;
        let lacking = shots.iter().flatten().zip(&by_video).filter(|(_, rows)| may_lack_results(rows));
        lacking.filter_map(|(shot, _)| warning_about(shot)).for_each(|warning| tracing::warn!("{warning}"));
    }
    rows::to_table(&itertools::concat(by_video))
}

impl EventTable {
    fn cached_name(self) -> &'static str {
        match self {
            Self::HotSpots => HotSpot::TABLE,
            Self::Events => Event::TABLE,
            Self::Advice => Advice::TABLE,
        }
    }

    /// One unit's rows.
    async fn read(self, source: &Source<EventAnalysis>, store: &Arc<Store>) -> Result<RecordBatch> {
        match self {
            Self::HotSpots => rows::to_batch(&itertools::concat(source.rows::<HotSpot>(store).await?)),
            Self::Events => rows::to_batch(&itertools::concat(source.rows::<Event>(store).await?)),
            Self::Advice => rows::to_batch(&itertools::concat(source.rows::<Advice>(store).await?)),
        }
    }
}

/// What all units of a scan share. It travels in plans, so it holds no secret and no location.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AnalysisRequest {
    lake_id: String,
    table: AnalysisTable,
    projection: Vec<usize>,
}

/// Turns each unit, which is a `Source` as JSON, into its rows.
#[derive(Debug)]
pub struct AnalysisTask {
    pub store: Arc<Store>,
    pub request: AnalysisRequest,
}

#[async_trait]
impl UnitTask for AnalysisTask {
    fn name(&self) -> &'static str {
        "MeasureExec"
    }

    fn schema(&self) -> SchemaRef {
        let fields = self.request.table.fields();
        Arc::new(Schema::new(self.request.projection.iter().filter_map(|&i| fields.get(i).cloned()).collect_vec()))
    }

    fn read_ahead(&self) -> usize {
        2
    }

    async fn run(self: Arc<Self>, unit: String) -> Result<RecordBatch> {
        self.store.expect_lake(&self.request.lake_id).await?;
        let batch = match self.request.table {
            AnalysisTable::Tracking(table) => table.read(&serde_json::from_str(&unit)?, &self.store).await?,
            AnalysisTable::Thermal(table, _) => table.read(&serde_json::from_str(&unit)?, &self.store).await?,
        };
        Ok(batch.project(&self.request.projection)?)
    }
}
