//! The scan of `frames`. It opens no segment that a filter on `video` or `frame` rules out.

use super::slice::{self, Slice};
use super::units::{Task, UnitExec};
use anyhow::Result;
use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use framelake_lake::cells::mask;
use framelake_lake::{Snapshot, Store};
use std::collections::HashSet;
use std::sync::Arc;

/// The regions of a batch of masks take some fifty times its room.
const MASK_BATCH_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct ScanTask {
    pub store: Arc<Store>,
    pub lake_id: String,
    pub columns: SchemaRef,
}

#[async_trait]
impl Task for ScanTask {
    fn name(&self) -> &'static str {
        "FramesExec"
    }

    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn read_ahead(&self) -> usize {
        // Pixels are large, so memory is the limit. The rest is small, so latency is.
        if [slice::IMAGE, slice::BACKGROUND].iter().any(|name| self.columns.index_of(name).is_ok()) { 2 } else { 8 }
    }

    fn split(&self, rows: RecordBatch) -> Vec<RecordBatch> {
        let masks = rows.columns().iter().filter(|column| *column.data_type() == mask::data_type());
        let bytes: usize = masks.filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum();
        let all = rows.num_rows();
        let each = (all * MASK_BATCH_BYTES / bytes.max(1)).max(1);
        (0..all).step_by(each).map(|first| rows.slice(first, each.min(all - first))).collect()
    }

    async fn run(self: Arc<Self>, unit: String) -> Result<RecordBatch> {
        self.store.expect_lake(&self.lake_id).await?;
        serde_json::from_str::<Slice>(&unit)?.read(&self.store, &self.columns).await
    }
}

/// Whether a filter can be decided from the columns in `names`, before anything is read.
pub(super) fn reads_only(filter: &Expr, names: &[&str]) -> bool {
    !filter.is_volatile() && filter.column_refs().iter().all(|column| names.contains(&column.name()))
}

/// The filters that need only `columns`, as one predicate.
fn predicate(session: &dyn Session, filters: &[Expr], columns: &Schema) -> Option<Arc<dyn PhysicalExpr>> {
    let names: Vec<&str> = columns.fields().iter().map(|field| field.name().as_str()).collect();
    let filter = conjunction(filters.iter().filter(|filter| reads_only(filter, &names)).cloned())?;
    session.create_physical_expr(filter, &DFSchema::try_from(columns.clone()).ok()?).ok()
}

/// Which rows may pass. The query applies its filters again, so on any doubt that is all of them.
fn may_pass(predicate: Option<&Arc<dyn PhysicalExpr>>, batch: &RecordBatch) -> Vec<bool> {
    let verdicts = predicate.and_then(|predicate| predicate.evaluate(batch).ok()?.into_array(batch.num_rows()).ok());
    let verdicts = verdicts.as_ref().and_then(|verdicts| verdicts.as_boolean_opt());
    verdicts.map_or_else(
        || vec![true; batch.num_rows()],
        |verdicts| verdicts.iter().map(|verdict| verdict == Some(true)).collect(),
    )
}

/// The videos that no filter on `video` rules out.
pub async fn videos_passing<'a>(
    snapshot: &'a Snapshot,
    session: &dyn Session,
    filters: &[Expr],
) -> Result<HashSet<&'a str>> {
    let names: Vec<&str> = snapshot.videos().await?.keys().map(String::as_str).collect();
    let videos = RecordBatch::try_from_iter([("video", Arc::new(StringArray::from(names.clone())) as ArrayRef)])?;
    let verdicts = may_pass(predicate(session, filters, &videos.schema()).as_ref(), &videos);
    Ok(names.into_iter().zip(verdicts).filter_map(|(name, passes)| passes.then_some(name)).collect())
}

pub(super) async fn scan(
    snapshot: &Snapshot,
    session: &dyn Session,
    columns: SchemaRef,
    filters: &[Expr],
    limit: Option<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let place = slice::project(&*slice::schema(&snapshot.manifest)?, slice::PLACE)?;
    let wanted = videos_passing(snapshot, session, filters).await?;
    let by_frame = predicate(session, filters, &place);
    let (mut slices, mut rows) = (Vec::new(), 0);
    for slice in Slice::list(snapshot, &columns, |video| wanted.contains(video)).await? {
        if filters.is_empty() && limit.is_some_and(|limit| rows >= limit) {
            break;
        }
        if by_frame.is_none()
            || may_pass(by_frame.as_ref(), &slice.read(&snapshot.store, &place).await?).contains(&true)
        {
            rows += slice.frames().count();
            slices.push(slice);
        }
    }
    let task = ScanTask { store: snapshot.store.clone(), lake_id: snapshot.manifest.lake_id.clone(), columns };
    UnitExec::over(Arc::new(task), &slices, session.config().target_partitions())
}
