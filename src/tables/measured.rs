//! The scan of `tracks`, `events` and the like, in which each video is one unit of work.

use super::frames::videos_passing;
use super::subject::Subject;
use super::units::{Task, UnitExec};
use super::watch::{self, Watch};
use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use framelake_analysis::measure::{Shot, Sighting, Track};
use framelake_lake::{Snapshot, Store, rows};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Table {
    Sightings,
    Tracks,
    Shots,
    /// With the least score of a hot spot.
    Watched(watch::Table, f64),
}

impl Table {
    pub fn fields(self) -> Fields {
        match self {
            Self::Sightings => rows::table_fields::<Sighting>(),
            Self::Tracks => rows::table_fields::<Track>(),
            Self::Shots => rows::table_fields::<Shot>(),
            Self::Watched(table, _) => table.fields(),
        }
    }
}

/// What a plan says of the work. It holds no secret and no location.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    lake_id: String,
    table: Table,
    projection: Vec<usize>,
}

#[derive(Debug)]
pub struct MeasureTask {
    pub store: Arc<Store>,
    pub request: Request,
}

#[async_trait]
impl Task for MeasureTask {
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
        let (store, subject) = (&self.store, || serde_json::from_str::<Subject>(&unit));
        store.expect_lake(&self.request.lake_id).await?;
        let batch = match self.request.table {
            Table::Sightings => rows::to_table(&subject()?.rows::<Sighting>(store).await?),
            Table::Tracks => rows::to_table(&subject()?.rows::<Track>(store).await?),
            Table::Shots => rows::to_table(&subject()?.rows::<Shot>(store).await?),
            Table::Watched(table, _) => table.rows(&serde_json::from_str(&unit)?, store).await,
        };
        let batch = batch?;
        let may_have_failed = match self.request.table {
            Table::Sightings | Table::Tracks => batch.num_rows() == 0,
            Table::Shots => batch["problems"].is_valid(0),
            Table::Watched(..) => false,
        };
        if may_have_failed && let Shot { video, problems: Some(problems), .. } = subject()?.shot(store).await? {
            tracing::warn!("the video '{video}' has no tracks, since {problems}");
        }
        Ok(batch.project(&self.request.projection)?)
    }
}

pub(super) async fn scan(
    snapshot: &Snapshot,
    session: &dyn Session,
    (table, column): (Table, &str),
    projection: Vec<usize>,
    filters: &[Expr],
) -> Result<Arc<dyn ExecutionPlan>> {
    let wanted = videos_passing(snapshot, session, filters).await?;
    let request = Request { lake_id: snapshot.manifest.lake_id.clone(), table, projection };
    let (task, wanted) =
        (Arc::new(MeasureTask { store: snapshot.store.clone(), request }), |video: &str| wanted.contains(video));
    let partitions = session.config().target_partitions();
    match table {
        Table::Watched(_, least_score) => {
            UnitExec::over(task, &Watch::list(snapshot, column, least_score, wanted).await?, partitions)
        }
        _ => UnitExec::over(task, &Subject::list(snapshot, column, wanted).await?, partitions),
    }
}
