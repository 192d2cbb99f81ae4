//! One unit of a label: it reads a segment, evaluates, and writes a sidecar where it runs. Only a
//! receipt comes back.

use super::expression::Expression;
use crate::functions::failure::{describe, to_datafusion};
use crate::functions::{Models, Segment};
use crate::lake::entries::Sidecar;
use crate::lake::sidecar::Values;
use crate::lake::{Definition, FileRef, Manifest, Store, StoreFailure, rows};
use crate::model::{device, library};
use crate::tables::slice::{self, Slice};
use crate::tables::units::{Task, UnitExec};
use anyhow::{Context, Result, ensure};
use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave, is_not_null};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, LazyLock};
use tokio::sync::{OnceCell, Semaphore};

/// How many units a process has in hand: enough that one is read while all cores work on others.
pub fn units_in_flight() -> usize {
    2 + rayon::current_num_threads() / 4
}

pub(super) fn sidecar_folder(run_folder: &str) -> String {
    format!("{run_folder}/sidecars")
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unit {
    pub slice: Slice,
    pub key: String,
    /// A sidecar with the same key, whose good frames need not be computed again.
    pub earlier: Option<Earlier>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Earlier {
    Committed(FileRef),
    Unfinished(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub sidecar: Sidecar,
    pub frames_reused: i64,
    pub first_error: Option<String>,
    /// Tells the processes of a cluster apart.
    pub process: String,
    pub device: Option<String>,
    pub onnxruntime_version: Option<String>,
}

/// What all units of a run share. It travels in plans, so it holds no secret and no location.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub manifest: Manifest,
    pub definition: Definition,
    pub models: Arc<Models>,
    pub run_id: String,
    pub folder: String,
}

#[derive(Debug)]
pub struct LabelTask {
    store: Arc<Store>,
    pub job: Job,
    expression: OnceCell<Arc<Expression>>,
}

impl LabelTask {
    pub fn new(store: Arc<Store>, job: Job) -> Arc<Self> {
        Arc::new(Self { store, job, expression: OnceCell::new() })
    }

    async fn prepare(&self) -> Result<Arc<Expression>> {
        let Job { manifest, definition, models, folder, .. } = &self.job;
        ensure!(folder.starts_with("data/"), "a run writes only under data/, not in {folder}");
        self.store.expect_lake(&manifest.lake_id).await?;
        let segment = Segment { store: self.store.clone(), models: models.clone() };
        let expression = Expression::compile(&definition.expression, &*slice::schema(manifest)?, &segment)?;
        ensure!(
            expression.definition == *definition,
            "this executor's functions are not the client's: run the same framelake version on both"
        );
        Ok(Arc::new(expression))
    }

    /// A damaged earlier sidecar is no loss, since it can be computed again.
    async fn earlier(&self, unit: &Unit, rows: usize) -> Result<Option<Values>> {
        let values = match &unit.earlier {
            None => return Ok(None),
            Some(Earlier::Committed(file)) => Values::read(&self.store, file).await.map(Some),
            Some(Earlier::Unfinished(path)) => {
                Values::find(&self.store, path, rows).await.map(|found| found.map(|(_, values)| values))
            }
        };
        values.or_else(|error| if error.is::<StoreFailure>() { Err(error) } else { Ok(None) })
    }

    /// Evaluates the frames that have no good value in `earlier`.
    async fn complete(&self, expression: &Arc<Expression>, slice: &Slice, earlier: Values) -> Result<Values> {
        if earlier.failed() == 0 {
            return Ok(earlier);
        }
        let due = is_not_null(&earlier.errors)?;
        let fresh = match slice.read(&self.store, &expression.inputs).await {
            Ok(batch) => {
                let (expression, batch) = (expression.clone(), filter_record_batch(&batch, &due)?);
                tokio::task::spawn_blocking(move || expression.evaluate(&batch)).await??
            }
            Err(error) if error.is::<StoreFailure>() => return Err(error),
            Err(damage) => expression.all_failed(earlier.failed(), &describe(&damage)),
        };
        merge(&due, fresh, &earlier)
    }

    async fn label(&self, unit: Unit) -> Result<Receipt> {
        let expression = self.expression.get_or_try_init(|| self.prepare()).await?;
        let (segment, rows) = (&unit.slice.segment, unit.slice.frames().count());
        let earlier = self.earlier(&unit, rows).await?.unwrap_or_else(|| expression.all_failed(rows, ""));
        let frames_reused = (rows - earlier.failed()) as i64;

        // A cluster may run a unit twice, even after it has finished. The first sidecar stands.
        let path = format!("{}/{}.parquet", sidecar_folder(&self.job.folder), unit.key);
        let mut stored = Values::find(&self.store, &path, rows).await?;
        if stored.is_none() {
            let values = self.complete(expression, &unit.slice, earlier).await?;
            let bytes = values.to_bytes()?;
            let file = FileRef::new(path.clone(), &bytes, rows);
            stored = if self.store.create(&path, bytes).await? {
                Some((file, values))
            } else {
                Values::find(&self.store, &path, rows).await?
            };
        }
        let (file, values) = stored.with_context(|| format!("{path} was neither written nor found"))?;

        let (failed, video) = (values.failed() as i64, &segment.video);
        let ran_model = !self.job.definition.models.is_empty();
        Ok(Receipt {
            first_error: unit
                .slice
                .frames()
                .zip(&values.errors)
                .find_map(|(frame, error)| Some(format!("video '{video}', frame {frame}: {}", error?))),
            sidecar: Sidecar {
                video: video.clone(),
                first_frame: segment.first_frame,
                key: Some(unit.key),
                labelled: rows as i64 - failed,
                failed,
                run_id: self.job.run_id.clone(),
                file,
            },
            frames_reused,
            process: PROCESS.clone(),
            device: ran_model.then(|| device::current().map(|device| device.to_string())).transpose()?,
            onnxruntime_version: ran_model
                .then(|| library::library().map(|library| library.version.clone()))
                .transpose()?,
        })
    }
}

static PROCESS: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

/// `fresh` has a row for each frame that is `due`, and `earlier` has the others.
fn merge(due: &BooleanArray, fresh: Values, earlier: &Values) -> Result<Values> {
    if fresh.values.len() == due.len() {
        return Ok(fresh);
    }
    let mut next = 0..;
    let picks: Vec<_> = due
        .values()
        .iter()
        .enumerate()
        .map(|(row, due)| if due { (0, next.next().unwrap_or(0)) } else { (1, row) })
        .collect();
    let errors = picks
        .iter()
        .map(|&(side, row)| (side == 0 && fresh.errors.is_valid(row)).then(|| fresh.errors.value(row)))
        .collect();
    Ok(Values { values: interleave(&[&fresh.values, &earlier.values], &picks)?, errors })
}

#[async_trait]
impl Task for LabelTask {
    fn name(&self) -> &'static str {
        "LabelExec"
    }

    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(rows::fields::<Receipt>()))
    }

    fn read_ahead(&self) -> usize {
        1
    }

    async fn run(self: Arc<Self>, unit: String) -> Result<RecordBatch> {
        // Embedded, DataFusion starts every partition at once.
        static IN_FLIGHT: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(units_in_flight()));
        let _turn = IN_FLIGHT.acquire().await?;
        rows::to_batch(&[self.label(serde_json::from_str(&unit)?).await?])
    }
}

/// A table of receipts, which does the work when it is read.
#[derive(Debug)]
pub struct LabelTable {
    pub task: Arc<LabelTask>,
    pub units: Vec<Unit>,
}

#[async_trait]
impl TableProvider for LabelTable {
    fn schema(&self) -> SchemaRef {
        self.task.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// It is only ever read whole.
    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        UnitExec::over(self.task.clone(), &self.units, self.units.len()).map_err(to_datafusion)
    }
}
