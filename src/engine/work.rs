//! Runs the units of a label, which computes a column from an expression.
//!
//! A unit reads one segment (a file of consecutive frames of one video), evaluates the expression, and stores a value
//! or an error for each frame in a sidecar file. Only a receipt, which describes that file, goes back to the client.
//!
//! A run is one execution of a label. It has a folder of its own in the lake.

use super::expression::Expression;
use super::guard::{Admission, Attempt, SET_ASIDE};
use super::pace::{Permit, Phase};
use super::resources::Resources;
use super::retraction::{self, RecordedOutcomes};
use crate::functions::{Inference, Models};
use crate::tables::slice::{self, FetchedSlice, Slice};
use anyhow::{Context, Result, ensure};
use arrow::array::{Array, BooleanArray};
use arrow::compute::{filter_record_batch, interleave, is_not_null};
use framelake_analysis::messages::describe;
use framelake_analysis::profile::{self, Profile};
use framelake_infer::{ValidationReport, library};
use framelake_lake::entries::Sidecar;
use framelake_lake::sidecar::SidecarValues;
use framelake_lake::{Definition, FileRef, Manifest, Store, StoreFailure};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tokio::sync::OnceCell;

pub(super) fn sidecar_folder(run_folder: &str) -> String {
    format!("{run_folder}/sidecars")
}

/// The work of labelling one segment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unit {
    /// The segment, with the files of the columns that the expression reads.
    pub slice: Slice,
    /// The memory that the segment's pixels take once they are decoded, at two bytes a sample.
    pub decoded_bytes: usize,
    /// The hash of all that the values depend on, which names the sidecar.
    pub key: String,
    /// A sidecar with the same key, whose good frames need not be computed again.
    pub earlier: Option<EarlierSidecar>,
    /// Whether an unfinished run began this unit and stored nothing.
    pub was_abandoned: bool,
}

impl Unit {
    fn rows(&self) -> usize {
        self.slice.frames().count()
    }
}

/// A sidecar's file and its contents.
type StoredSidecar = (FileRef, SidecarValues);

/// Where an earlier run has left values for a unit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum EarlierSidecar {
    /// A sidecar of the column, in which some frames failed.
    Committed(FileRef),
    /// The path of a sidecar that was written but never committed.
    Unfinished(String),
}

/// What a finished unit reports.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub sidecar: Sidecar,
    pub frames_reused: i64,
    pub first_error: Option<String>,
    /// Tells the processes of a cluster apart.
    pub process: String,
    pub device: Option<String>,
    pub onnxruntime_version: Option<String>,
    /// What the checks of each model on a GPU have shown in that process, since the run began.
    pub reports: Vec<ValidationReport>,
    /// The time that the process has spent in each stage since its last receipt.
    pub profile: Profile,
}

/// What all units of a run share. The job travels in plans, so it holds no secret and no location.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LabelJob {
    pub manifest: Manifest,
    pub definition: Definition,
    pub models: Arc<Models>,
    pub run_id: String,
    /// The run's folder, relative to the lake.
    pub folder: String,
}

/// Runs a job's units in this process.
#[derive(Debug)]
pub struct LabelTask {
    pub(super) resources: Arc<Resources>,
    store: Arc<Store>,
    pub job: LabelJob,
    inference: Inference,
    plan_outcomes: RecordedOutcomes,
    expression: OnceCell<Arc<Expression>>,
}

impl LabelTask {
    pub fn new(resources: Arc<Resources>, store: Arc<Store>, job: LabelJob) -> Arc<Self> {
        let inference = Inference::new(resources.models.clone(), store.clone(), job.models.clone());
        Arc::new(Self {
            resources,
            store,
            job,
            inference,
            plan_outcomes: RecordedOutcomes::default(),
            expression: OnceCell::new(),
        })
    }

    /// Compiles the job's expression, after checking that this process has the client's lake and functions.
    async fn compile_expression(&self) -> Result<Arc<Expression>> {
        let LabelJob { manifest, definition, folder, .. } = &self.job;
        ensure!(folder.starts_with("data/"), "a run writes only under data/, not in {folder}");
        self.store.expect_lake(&manifest.lake_id).await?;
        let expression = Expression::compile(&definition.expression, &*slice::schema(manifest)?, &self.inference)?;
        ensure!(
            expression.definition == *definition,
            "this executor's functions are not the client's: run the same framelake version on both"
        );
        Ok(Arc::new(expression))
    }

    /// The values that an earlier run left for the unit, or else values in which every frame counts as failed. A
    /// damaged earlier sidecar is no loss, since it can be computed again.
    async fn read_earlier(&self, expression: &Expression, unit: &Unit) -> Result<SidecarValues> {
        let values = match &unit.earlier {
            None => Ok(None),
            Some(EarlierSidecar::Committed(file)) => SidecarValues::read(&self.store, file).await.map(Some),
            Some(EarlierSidecar::Unfinished(path)) => {
                SidecarValues::find(&self.store, path, unit.rows()).await.map(|found| found.map(|(_, values)| values))
            }
        };
        let values = values.or_else(|error| if error.is::<StoreFailure>() { Err(error) } else { Ok(None) })?;
        Ok(values.unwrap_or_else(|| expression.all_failed(unit.rows(), "")))
    }

    /// Evaluates the frames that have no good value in `earlier`.
    async fn evaluate_missing(
        &self,
        expression: &Arc<Expression>,
        slice: &Slice,
        earlier: SidecarValues,
        permit: &mut Permit<'_>,
    ) -> Result<SidecarValues> {
        if earlier.failed() == 0 {
            return Ok(earlier);
        }
        let due = is_not_null(&earlier.errors)?;
        permit.enter(Phase::InMemory).await;
        let arrived = match slice.fetch(&self.store, &expression.inputs).await {
            Err(error) if error.is::<StoreFailure>() => return Err(error),
            arrived => arrived,
        };
        permit.enter(Phase::Computing).await;
        let own = expression.clone();
        let rows = due.clone();
        let evaluate = move || match arrived.and_then(FetchedSlice::into_batch) {
            Ok(batch) => own.evaluate(&filter_record_batch(&batch, &rows)?),
            Err(damage) => Ok(own.all_failed(rows.true_count(), &describe(&damage))),
        };
        let fresh = match tokio::task::spawn_blocking(evaluate).await {
            Err(panic) if panic.is_panic() => expression.all_failed(earlier.failed(), &panic.to_string()),
            Ok(Err(error)) => {
                retraction::mark_if_retracted(&self.store, &self.job.folder, &self.inference).await;
                return Err(error);
            }
            evaluated => evaluated??,
        };
        permit.leave(Phase::InMemory);
        self.plan_outcomes.update(&self.store, &self.job.folder, &self.inference).await?;
        merge(&due, fresh, &earlier)
    }

    fn sidecar_path(&self, unit: &Unit) -> String {
        format!("{}/{}.parquet", sidecar_folder(&self.job.folder), unit.key)
    }

    /// Writes the unit's sidecar. A cluster may run a unit twice, even after it has finished, and the first one stands.
    async fn store(&self, unit: &Unit, values: SidecarValues) -> Result<StoredSidecar> {
        let path = self.sidecar_path(unit);
        let bytes = values.to_bytes()?;
        let file = FileRef::new(path.clone(), &bytes, unit.rows());
        if self.store.create(&path, bytes).await? { Ok((file, values)) } else { self.read_stored(unit).await }
    }

    async fn read_stored(&self, unit: &Unit) -> Result<StoredSidecar> {
        let path = self.sidecar_path(unit);
        SidecarValues::find(&self.store, &path, unit.rows())
            .await?
            .with_context(|| format!("{path} was written, but is gone"))
    }

    /// In a child process, labels the one unit that the parent's crash guard has sent as `request`, and stores its
    /// sidecar.
    pub async fn run_isolated(resources: Arc<Resources>, store: Arc<Store>, request: &str) -> Result<()> {
        let (mut job, unit): (LabelJob, Unit) = serde_json::from_str(request)?;
        // For this process the job is short.
        Arc::make_mut(&mut job.models).workload.frames.clear();
        let task = Self::new(resources, store, job);
        let expression = task.compile_expression().await?;
        let earlier = task.read_earlier(&expression, &unit).await?;
        let mut permit = task.resources.pacer.admit(&task.job.run_id).await;
        let values = task.evaluate_missing(&expression, &unit.slice, earlier, &mut permit).await?;
        task.store(&unit, values).await.map(drop)
    }

    /// Computes and stores what `earlier` lacks, under the crash guard if there is one.
    async fn attempt(
        &self,
        expression: &Arc<Expression>,
        unit: &Unit,
        earlier: SidecarValues,
        permit: &mut Permit<'_>,
    ) -> Result<StoredSidecar> {
        if earlier.failed() == 0 {
            return self.store(unit, earlier).await;
        }
        let Some(guard) = &self.resources.guard else {
            let values = self.evaluate_missing(expression, &unit.slice, earlier, permit).await?;
            return self.store(unit, values).await;
        };
        let attempt = Attempt {
            store: &self.store,
            folder: &sidecar_folder(&self.job.folder),
            key: &unit.key,
            segment: &unit.slice.segment,
            is_suspect: unit.was_abandoned || earlier.errors.iter().flatten().any(|error| error.starts_with(SET_ASIDE)),
        };
        let admission = guard.admit(&attempt, || Ok(serde_json::to_string(&(&self.job, unit))?)).await?;
        let values = match admission {
            Admission::Done => return self.read_stored(unit).await,
            Admission::RunHere => {
                guard.supervise(&attempt, self.evaluate_missing(expression, &unit.slice, earlier, permit)).await?
            }
            Admission::SetAside(error) => {
                merge(&is_not_null(&earlier.errors)?, expression.all_failed(earlier.failed(), &error), &earlier)?
            }
        };
        self.store(unit, values).await
    }

    /// Runs one unit once the pacer admits it, unless its sidecar is already there.
    pub(super) async fn label(&self, unit: Unit) -> Result<Receipt> {
        let mut permit = self.resources.pacer.admit(&self.job.run_id).await;
        let expression = self.expression.get_or_try_init(|| self.compile_expression()).await?;
        let segment = &unit.slice.segment;
        let rows = unit.rows();
        let earlier = self.read_earlier(expression, &unit).await?;
        let frames_reused = (rows - earlier.failed()) as i64;
        let found = SidecarValues::find(&self.store, &self.sidecar_path(&unit), rows).await?;
        let (file, values) = match found {
            Some(stored) => stored,
            None => {
                let (file, values) = self.attempt(expression, &unit, earlier, &mut permit).await?;
                let totals = &self.resources.totals;
                totals.segments.fetch_add(1, Relaxed);
                totals.frames.fetch_add((rows - values.failed()) as u64, Relaxed);
                totals.failed_frames.fetch_add(values.failed() as u64, Relaxed);
                (file, values)
            }
        };
        drop(permit);

        let failed = values.failed() as i64;
        let video = &segment.video;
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
                nulls: Some(values.values.logical_null_count() as i64 - failed),
                failed,
                run_id: self.job.run_id.clone(),
                file,
            },
            frames_reused,
            reports: self.inference.runners().await.iter().map(|(_, runner)| runner.report()).collect(),
            profile: profile::take(),
            process: self.resources.worker_id.clone(),
            device: ran_model
                .then(|| self.resources.models.start_device().map(|device| device.to_string()))
                .transpose()?,
            onnxruntime_version: ran_model
                .then(|| library::library().map(|library| library.version.clone()))
                .transpose()?,
        })
    }
}

/// Interleaves new and old values: `fresh` has a row for each frame that is `due`, and `earlier` has the others.
fn merge(due: &BooleanArray, fresh: SidecarValues, earlier: &SidecarValues) -> Result<SidecarValues> {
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
    Ok(SidecarValues { values: interleave(&[&fresh.values, &earlier.values], &picks)?, errors, checked: None })
}
