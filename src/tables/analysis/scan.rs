//! The scan of `tracks`, `events` and the other analysis tables, in which each video is one unit of work.
//!
//! A sighting is one region of a mask in one frame, and a row of `shots` sums up one video. A hot spot is a confident
//! box in one frame, an event links hot spots over time, and advice lists the frames that are most worth annotating.

use super::events::EventAnalysis;
use super::tracks::{TrackAnalysis, warning_about};
use super::video_analysis::VideoAnalysis;
use crate::tables::frames::videos_passing;
use crate::tables::units::{UnitExec, UnitTask};
use anyhow::Result;
use arrow::array::{AsArray, RecordBatch};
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
            Self::Tracking(_) => {
                UnitExec::over(task, &TrackAnalysis::list(snapshot, column, (), is_wanted).await?, partitions)
            }
            Self::Thermal(_, min_score) => {
                UnitExec::over(task, &EventAnalysis::list(snapshot, column, min_score, is_wanted).await?, partitions)
            }
        }
    }
}

impl TrackTable {
    /// One video's rows. A video that could not be tracked, or is left out, is logged, since that would not show.
    async fn read(self, analysis: &TrackAnalysis, store: &Store) -> Result<RecordBatch> {
        let batch = match self {
            Self::Sightings => rows::to_table(&analysis.rows::<Sighting>(store).await?)?,
            Self::Tracks => rows::to_table(&analysis.rows::<Track>(store).await?)?,
            Self::Shots => rows::to_table(&analysis.rows::<Shot>(store).await?)?,
        };
        let may_lack_results = match self {
            _ if batch.num_rows() == 0 => true,
            Self::Sightings => false,
            Self::Tracks => batch["left_out"].as_boolean().value(0),
            Self::Shots => batch["fragments"].is_null(0) && batch["problems"].is_valid(0),
        };
        if may_lack_results && let Some(warning) = warning_about(&analysis.shot(store).await?) {
            tracing::warn!("{warning}");
        }
        Ok(batch)
    }
}

impl EventTable {
    /// One video's rows.
    async fn read(self, analysis: &EventAnalysis, store: &Store) -> Result<RecordBatch> {
        match self {
            Self::HotSpots => rows::to_batch(&analysis.rows::<HotSpot>(store).await?),
            Self::Events => rows::to_batch(&analysis.rows::<Event>(store).await?),
            Self::Advice => rows::to_batch(&analysis.rows::<Advice>(store).await?),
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

/// Turns each unit, which is one video's analysis as JSON, into its rows.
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
