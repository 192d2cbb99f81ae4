//! The scan of the table `frames`. Its unit of work is a slice: the rows of one segment, which is a file of one video's
//! consecutive frames. The scan opens no segment that a filter on `video` or `frame` rules out.

use super::slice::{self, Review, Slice};
use super::units::{UnitExec, UnitTask};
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
use framelake_lake::{Entry, Snapshot, Store};
use std::collections::HashSet;
use std::sync::Arc;

/// Batches of masks are split to about this size, since their regions take some fifty times as much memory.
const MASK_BATCH_BYTES: usize = 256 << 10;

/// Turns each unit, which is a `Slice` as JSON, into its rows.
#[derive(Debug)]
pub struct ScanTask {
    pub store: Arc<Store>,
    /// The lake that the plan was made for. A unit fails if the store holds another.
    pub lake_id: String,
    pub columns: SchemaRef,
}

#[async_trait]
impl UnitTask for ScanTask {
    fn name(&self) -> &'static str {
        "FramesExec"
    }

    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn read_ahead(&self) -> usize {
        // Memory limits the read-ahead of pixels. Other columns are small, so more units hide the latency.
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

/// Which rows of `batch` may pass. The query applies its filters again, so all rows pass if evaluation fails.
fn may_pass(predicate: Option<&Arc<dyn PhysicalExpr>>, batch: &RecordBatch) -> Vec<bool> {
    let results = predicate.and_then(|predicate| predicate.evaluate(batch).ok()?.into_array(batch.num_rows()).ok());
    let results = results.as_ref().and_then(|results| results.as_boolean_opt());
    results.map_or_else(
        || vec![true; batch.num_rows()],
        |results| results.iter().map(|result| result == Some(true)).collect(),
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
    let results = may_pass(predicate(session, filters, &videos.schema()).as_ref(), &videos);
    Ok(names.into_iter().zip(results).filter_map(|(name, passes)| passes.then_some(name)).collect())
}

/// Plans the reading of `columns` from the slices that may pass `filters`. `reviewed` is the argument of
/// `frames('COLUMN')`.
pub(super) async fn scan(
    snapshot: &Snapshot,
    session: &dyn Session,
    columns: SchemaRef,
    reviewed: Option<&str>,
    filters: &[Expr],
    limit: Option<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let key_columns = slice::project(&*slice::schema(&snapshot.manifest)?, slice::KEY_COLUMNS)?;
    let wanted = videos_passing(snapshot, session, filters).await?;
    let by_frame = predicate(session, filters, &key_columns);
    let mut slices = Vec::new();
    let mut rows = 0;
    for slice in Slice::list(snapshot, &columns, |video| wanted.contains(video)).await? {
        if filters.is_empty() && limit.is_some_and(|limit| rows >= limit) {
            break;
        }
        if by_frame.is_none()
            || may_pass(by_frame.as_ref(), &slice.read(&snapshot.store, &key_columns).await?).contains(&true)
        {
            rows += slice.frames().count();
            slices.push(slice);
        }
    }
    if let Some(column) = reviewed {
        let (own, corrections) = futures::try_join!(snapshot.sidecars(column), snapshot.corrections(column))?;
        for slice in &mut slices {
            let key = slice.segment.key();
            let video = snapshot.video(&slice.segment.video).await?;
            let [own, corrections] = [own, corrections].map(|table| Some(table.get(&key)?.file.clone()));
            slice.review = Some(Review { own, corrections, width: video.width as u32, height: video.height as u32 });
        }
    }
    let task = ScanTask { store: snapshot.store.clone(), lake_id: snapshot.manifest.lake_id.clone(), columns };
    UnitExec::over(Arc::new(task), &slices, session.config().target_partitions())
}
