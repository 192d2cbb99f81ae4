//! Runs a label, which computes a column from a SQL expression, from its planning to its commit.
//!
//! The work is split into units, one for each segment (a file of consecutive frames of one video). A unit stores its
//! values in a sidecar file and returns a receipt that describes the file. The commit adds all the sidecars to the lake
//! at once.
//!
//! A run is one execution of a label.

use super::expression::Expression;
use super::plan::{self, LabelPlan};
use super::receipts::LabelTable;
use super::retraction::{Donors, Restart};
use super::work::{LabelJob, LabelTask, Receipt, Unit};
use super::{Engine, change, remote};
use crate::functions::{Models, PlansLeft};
use crate::progress::Progress;
use crate::tables::slice;
use anyhow::{Context, Result, bail, ensure};
use datafusion::physical_plan::common::collect;
use framelake_analysis::messages::listing;
use framelake_analysis::profile::Profile;
use framelake_lake::entries::{self, Run};
use framelake_lake::{Column, Definition, Draft, Snapshot, Writer, pack, rows};
use futures::TryStreamExt;
use itertools::Itertools;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The most units in one DataFusion plan, which must fit in a message and in the scheduler's memory.
const UNITS_PER_JOB: usize = 2000;

/// The label that a user asks for.
pub struct LabelRequest<'a> {
    pub column: &'a str,
    pub expression: &'a str,
    /// A condition on the table `videos` that limits the label to some videos.
    pub predicate: Option<&'a str>,
}

/// What a committed label gives back.
pub struct LabelOutcome {
    pub run: Run,
    pub first_error: Option<String>,
    /// The version of the lake that the commit made.
    pub snapshot: Arc<Snapshot>,
    pub profile: Profile,
}

/// A label that is checked and planned. Nothing is written yet.
pub struct PreparedLabel<'a> {
    request: &'a LabelRequest<'a>,
    definition: Definition,
    column: Column,
    /// The column's old definition, if this label replaces it.
    replaces: Option<Definition>,
    is_new: bool,
    plan: LabelPlan,
}

impl PreparedLabel<'_> {
    /// The number of frames that need computing.
    pub fn frames_due(&self) -> i64 {
        count_frames(self.plan.units.iter()) as i64 - self.plan.frames_kept_in_units
    }

    /// Whether the only frames that need computing are those that failed in an earlier run.
    pub fn only_retries(&self) -> bool {
        !self.is_new && self.replaces.is_none() && self.frames_due() == self.plan.frames_to_retry
    }

    /// Why there is work to do, if there is.
    pub fn reason(&self) -> Option<String> {
        let LabelPlan { frames_outdated, frames_to_retry, .. } = self.plan;
        if let Some(old) = &self.replaces {
            let has_changed =
                |name: &&String| old.models.get(*name).is_some_and(|hash| *hash != self.definition.models[*name]);
            return Some(match listing(self.definition.models.keys().filter(has_changed)) {
                models if !models.is_empty() => format!("the model '{models}' has changed"),
                _ if old.expression != self.definition.expression => "its expression has changed".into(),
                _ => "a function, or the type of an input, has changed".into(),
            });
        }
        if self.is_new {
            return Some("the column is new".into());
        }
        let causes = [
            (self.frames_due() - frames_outdated - frames_to_retry, "are not labelled yet"),
            (frames_outdated, "have inputs that changed"),
            (frames_to_retry, "failed last time"),
        ];
        let mut causes =
            causes.iter().filter(|cause| cause.0 > 0).map(|(count, cause)| format!("{count} frames {cause}"));
        Some(causes.join(", ")).filter(|text| !text.is_empty())
    }
}

impl Engine {
    /// Checks a request and works out which segments need computing, without writing anything.
    pub async fn prepare<'a>(&self, request: &'a LabelRequest<'a>) -> Result<PreparedLabel<'a>> {
        let snapshot = &self.snapshot;
        let manifest = &self.snapshot.manifest;
        slice::check_column_name(manifest, request.column)?;
        let videos = self.select_videos(request.predicate).await?;
        let expression = Expression::compile(request.expression, &*slice::schema(manifest)?, &self.inference)?;
        let column = Column::new(&expression.data_type, Some(expression.definition.clone()))?;
        let replaces = change::check(manifest, request.column, request.predicate, &expression.definition)?;
        change::continue_column(manifest, manifest, request.column, &column)?;
        expression
            .all_failed(1, "")
            .to_bytes()
            .with_context(|| format!("values of the type {} cannot be stored", expression.data_type))?;
        let plan = LabelPlan::new(snapshot, request.column, &expression, |video| videos.contains(video)).await?;
        let existing = manifest.columns.get(request.column).and_then(|column| column.definition.clone());
        let is_new = existing.is_none();
        let replaces = existing.filter(|_| replaces);
        Ok(PreparedLabel { request, definition: expression.definition, column, replaces, is_new, plan })
    }

    /// Runs and commits a label. The run starts again whenever a GPU's plan (a faster way to run a model) fails its
    /// check. `progress` counts the frames that are not already committed.
    pub async fn label(&self, prepared: PreparedLabel<'_>, progress: &Progress) -> Result<LabelOutcome> {
        let mut plans_left = PlansLeft::new();
        loop {
            let label = async |writer: &Writer| self.label_once(writer, &prepared, &plans_left, progress).await;
            let outcome = Writer::run(&self.snapshot, plan::RUN_KIND, label).await;
            let Some(restart) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Restart>()) else {
                return outcome;
            };
            tracing::warn!("{restart}");
            plans_left.extend(restart.plans_left.clone());
            progress.set_done(0);
        }
    }

    /// One run of a label, in which the models use only the GPU plans that `plans_left` allows.
    async fn label_once(
        &self,
        writer: &Writer,
        prepared: &PreparedLabel<'_>,
        plans_left: &PlansLeft,
        progress: &Progress,
    ) -> Result<LabelOutcome> {
        let started = Instant::now();
        let started_at = entries::now();
        let snapshot = &self.snapshot;
        let PreparedLabel { request, definition, column, replaces, .. } = prepared;
        let mut plan = prepared.plan.clone();
        if self.cluster.is_none() && !definition.models.is_empty() && !plan.units.is_empty() {
            // A device that cannot start must fail before any segment gets a crash marker.
            self.resources.models.start_device()?;
        }
        let donor_folders = plan.adopt_unfinished(snapshot).await?;
        let donors = Donors::inherit(writer, &donor_folders).await?;
        let mut models = Models::clone(&self.inference.models);
        models.by_name.retain(|name, _| definition.models.contains_key(name));
        models.job_id = writer.run_id().into();
        models.workload.frames = plan.frames_by_size(snapshot).await?;
        models.plans_left = plans_left.clone();
        let receipts = self.compute(writer, definition, models, &plan.units, progress).await;
        let place = if self.cluster.is_some() { "the cluster's job" } else { "the run" };
        let stopped = || format!("{place} stopped with nothing committed, and labelling again reuses what it finished");
        let receipts = donors.settle_retraction(writer, receipts, &stopped()).await?;

        let first_error = receipts.iter().find_map(|receipt| receipt.first_error.clone());
        let all_failed = receipts.iter().all(|receipt| receipt.sidecar.labelled == 0);
        if let Some(error) = first_error.as_ref().filter(|_| replaces.is_some() && all_failed) {
            bail!("every frame failed, so the column '{}' is left as it was. The first: {error}", request.column);
        }
        let mut sidecars = receipts.iter().map(|receipt| receipt.sidecar.clone()).collect_vec();
        pack::compact(writer, &mut sidecars).await.with_context(stopped)?;
        let mut run = Run {
            run_id: writer.run_id().into(),
            started_at,
            seconds: started.elapsed().as_secs_f64(),
            ..self.run_record(request, definition, &plan, &receipts)
        };
        let draft = async |latest: &Snapshot| {
            let (column, added) = change::rebase(snapshot, latest, request.column, column, &sidecars).await?;
            run.version = latest.manifest.version + 1;
            Ok(Draft {
                change: format!("label {} = {}", request.column, request.expression),
                run: Some(run.clone()),
                columns: vec![(request.column.into(), column, added)],
                ..Draft::default()
            })
        };
        let snapshot = writer.commit(snapshot.clone(), draft).await?;
        writer.tidy(&sidecars).await;
        Ok(LabelOutcome { run, first_error, snapshot, profile: receipts.iter().map(|receipt| &receipt.profile).sum() })
    }

    /// Runs the units here or on the cluster, and returns their receipts in order of video and frame.
    async fn compute(
        &self,
        writer: &Writer,
        definition: &Definition,
        models: Models,
        units: &[Unit],
        progress: &Progress,
    ) -> Result<Vec<Receipt>> {
        let job = LabelJob {
            manifest: self.snapshot.manifest.clone(),
            definition: definition.clone(),
            models: Arc::new(models),
            run_id: writer.run_id().into(),
            folder: writer.folder(),
        };
        let task = LabelTask::new(self.resources.clone(), self.snapshot.store.clone(), job);
        progress.set_total(count_frames(units.iter()));
        let work = async {
            let mut receipts = Vec::new();
            for units in units.chunks(UNITS_PER_JOB) {
                let table = Arc::new(LabelTable { task: task.clone(), units: units.to_vec() });
                let of_job: Vec<Receipt> = match &self.cluster {
                    Some((cluster, context)) => {
                        // The units of a resubmitted job find the sidecars that they have stored, and compute nothing
                        // twice.
                        let batches =
                            remote::run_with_resubmit(cluster.as_ref(), context.read_table(table)?, collect).await?;
                        batches.iter().map(rows::from_batch).flatten_ok().try_collect()?
                    }
                    None => self.run_embedded(table, progress).await?,
                };
                receipts.extend(of_job);
            }
            ensure!(
                receipts.len() == units.len(),
                "{} units were sent, but {} receipts came back",
                units.len(),
                receipts.len()
            );
            receipts.sort_by(|a, b| {
                (&a.sidecar.video, a.sidecar.first_frame).cmp(&(&b.sidecar.video, b.sidecar.first_frame))
            });
            Ok(receipts)
        };
        tokio::select! {
            receipts = work => receipts,
            never = self.poll_progress(writer, units, progress), if self.cluster.is_some() => match never {},
        }
    }

    /// Runs the table's units in this process, and returns their receipts.
    async fn run_embedded(&self, table: Arc<LabelTable>, progress: &Progress) -> Result<Vec<Receipt>> {
        let mut batches = self.embedded.read_table(table)?.execute_stream().await?;
        let mut receipts = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            for receipt in rows::from_batch::<Receipt>(&batch)? {
                progress.advance(receipt.sidecar.file.rows as u64);
                receipts.push(receipt);
            }
        }
        Ok(receipts)
    }

    /// Keeps `progress` up to date while a cluster works. A cluster gives its receipts only when a job ends, so
    /// progress is read from the run's folder.
    async fn poll_progress(&self, writer: &Writer, units: &[Unit], progress: &Progress) -> std::convert::Infallible {
        loop {
            let pause = Duration::from_millis(1000 + units.len() as u64 / 10);
            tokio::time::sleep(if progress.is_live() { pause } else { 10 * pause }).await;
            if let Ok(written) = plan::written_files(&self.snapshot, &writer.folder()).await {
                progress.set_done(count_frames(units.iter().filter(|unit| written.contains_key(&unit.key))));
            }
        }
    }

    /// The run's row of the table `runs`, but for its id, times and version.
    fn run_record(
        &self,
        request: &LabelRequest<'_>,
        definition: &Definition,
        plan: &LabelPlan,
        receipts: &[Receipt],
    ) -> Run {
        let list =
            |names: &mut dyn Iterator<Item = &String>| Some(names.unique().join(", ")).filter(|list| !list.is_empty());
        let computed = |receipt: &Receipt| receipt.sidecar.labelled - receipt.frames_reused;
        let workers = receipts.iter().filter(|receipt| computed(receipt) + receipt.sidecar.failed > 0);
        // A process's reports are running totals, so those with the most checks are its last.
        let checked = |receipt: &Receipt| receipt.reports.iter().map(|report| report.frames_checked).sum::<i64>();
        let last =
            receipts.iter().into_grouping_map_by(|receipt| &receipt.process).max_by_key(|_, receipt| checked(receipt));
        let reports = || last.values().flat_map(|receipt| &receipt.reports);
        let plans = list(&mut receipts.iter().flat_map(|receipt| &receipt.reports).flat_map(|report| &report.plans));
        Run {
            frames_checked: plans.is_some().then(|| reports().map(|report| report.frames_checked).sum()),
            agreement: reports().filter_map(|report| report.agreement).reduce(f64::min),
            plan: plans,
            column_name: request.column.into(),
            expression: request.expression.into(),
            predicate: request.predicate.map(String::from),
            model: list(&mut definition.models.keys()),
            model_hash: list(&mut definition.models.values()),
            device: list(&mut workers.clone().flat_map(|receipt| &receipt.device)),
            framelake_version: env!("CARGO_PKG_VERSION").into(),
            datafusion_version: datafusion::DATAFUSION_VERSION.into(),
            onnxruntime_version: list(&mut workers.clone().flat_map(|receipt| &receipt.onnxruntime_version)),
            frames_computed: receipts.iter().map(computed).sum(),
            frames_reused: plan.frames_kept + receipts.iter().map(|receipt| receipt.frames_reused).sum::<i64>(),
            frames_failed: receipts.iter().map(|receipt| receipt.sidecar.failed).sum(),
            executors: if self.cluster.is_some() {
                workers.map(|receipt| &receipt.process).unique().count() as i64
            } else {
                0
            },
            ..Run::default()
        }
    }
}

fn count_frames<'a>(units: impl Iterator<Item = &'a Unit>) -> u64 {
    units.map(|unit| unit.slice.segment.frames() as u64).sum()
}
