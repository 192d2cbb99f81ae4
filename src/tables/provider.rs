//! DataFusion's `TableProvider` for every table that is read from a snapshot, which is one version of the lake.

use super::analysis::scan::AnalysisTable;
use super::listings::{self, ErrorRow, ModelRow};
use super::{frames, shift, slice, to_annotate, trainings};
use crate::functions::failure::to_datafusion;
use anyhow::Result;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use framelake_analysis::events::shift::Shift;
use framelake_lake::entries::Run;
use framelake_lake::{Snapshot, rows};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Which table a `LakeTable` is. It is serialised in the plans that go to a cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TableKind {
    /// With a column's name, the table also says which frames of that column are corrected or checked.
    Frames(Option<String>),
    Videos,
    Models,
    /// The record of each execution of `label`.
    Runs,
    Errors,
    Trainings(trainings::TrainingTable),
    /// A table of tracks or events, made from the masks or boxes in the named column.
    Analysis(AnalysisTable, String),
    /// The frames of the named column of masks that are most worth annotating.
    ToAnnotate(String),
    /// The distribution shift of the labels in the named column, against a campaign or else their model's training
    /// videos.
    Shift(String, Option<String>),
}

/// The tables that take no column as an argument, by their names in SQL.
pub(super) const STORED_TABLES: [(&str, TableKind); 8] = [
    ("frames", TableKind::Frames(None)),
    ("videos", TableKind::Videos),
    ("models", TableKind::Models),
    ("runs", TableKind::Runs),
    ("errors", TableKind::Errors),
    ("trainings", TableKind::Trainings(trainings::TrainingTable::Runs)),
    ("training_epochs", TableKind::Trainings(trainings::TrainingTable::Epochs)),
    ("training_videos", TableKind::Trainings(trainings::TrainingTable::Videos)),
];

/// One table of one lake version.
#[derive(Debug)]
pub struct LakeTable {
    pub kind: TableKind,
    pub snapshot: Arc<Snapshot>,
    schema: SchemaRef,
}

impl LakeTable {
    pub fn new(kind: TableKind, snapshot: Arc<Snapshot>) -> Result<Self> {
        let fields = match &kind {
            TableKind::Frames(None) => slice::schema(&snapshot.manifest)?.fields().clone(),
            TableKind::Frames(Some(_)) => slice::reviewed_fields(&snapshot.manifest)?,
            TableKind::ToAnnotate(_) => rows::fields::<to_annotate::Pick>(),
            TableKind::Videos => listings::video_fields(&snapshot.manifest),
            TableKind::Models => rows::fields::<ModelRow>(),
            TableKind::Runs => rows::fields::<Run>(),
            TableKind::Errors => rows::fields::<ErrorRow>(),
            TableKind::Trainings(table) => table.fields(),
            TableKind::Analysis(table, _) => table.fields(),
            TableKind::Shift(..) => rows::fields::<Shift>(),
        };
        Ok(Self { kind, snapshot, schema: Arc::new(Schema::new(fields)) })
    }

    /// Plans the scan. Frames and analyses are read lazily, and the small tables are read now.
    async fn plan(
        &self,
        session: &dyn Session,
        projection: Vec<usize>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let snapshot = &self.snapshot;
        snapshot.store.expect_lake(&snapshot.manifest.lake_id).await?;
        let batch = match &self.kind {
            TableKind::Analysis(table, column) => {
                return table.scan(snapshot, session, column, projection, filters).await;
            }
            TableKind::Frames(reviewed) => {
                let columns = Arc::new(self.schema.project(&projection)?);
                return frames::scan(snapshot, session, columns, reviewed.as_deref(), filters, limit).await;
            }
            TableKind::ToAnnotate(column) => rows::to_batch(&to_annotate::rows(snapshot, column).await?),
            TableKind::Shift(column, campaign) => {
                let shifts = shift::rows(snapshot, column, campaign.as_deref()).await?;
                rows::to_batch(&shifts)
            }
            TableKind::Videos => listings::videos(snapshot).await,
            TableKind::Models => rows::to_batch(&listings::models(snapshot).await?),
            TableKind::Runs => rows::to_batch(&snapshot.runs().await?.values().cloned().collect::<Vec<_>>()),
            TableKind::Errors => rows::to_batch(&listings::errors(snapshot).await?),
            TableKind::Trainings(table) => table.rows(&trainings::list(snapshot).await?),
        };
        let batch = batch?.project(&projection)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch.clone()]], batch.schema(), None)?)
    }
}

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        let prunes = |filter| match self.kind {
            TableKind::Frames(_) => frames::reads_only(filter, &slice::KEY_COLUMNS),
            TableKind::Analysis(..) => frames::reads_only(filter, &["video"]),
            _ => false,
        };
        Ok(filters
            .iter()
            .map(|filter| {
                if prunes(filter) {
                    TableProviderFilterPushDown::Inexact
                } else {
                    TableProviderFilterPushDown::Unsupported
                }
            })
            .collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        self.plan(session, projection, filters, limit).await.map_err(to_datafusion)
    }
}
