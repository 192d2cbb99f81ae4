//! Runs a label from its expression to its commit.

use super::Engine;
use super::expression::Expression;
use super::plan::{self, Plan};
use super::work::{Job, LabelTable, LabelTask, Receipt, Unit};
use crate::functions::Models;
use crate::lake::cells::mask;
use crate::lake::entries::{self, Run};
use crate::lake::{Column, Definition, Draft, Manifest, Snapshot, Writer, rows};
use crate::tables::slice;
use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use indicatif::ProgressBar;
use itertools::Itertools;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Units in one plan, which must fit in a message and in the scheduler's memory.
const UNITS_PER_JOB: usize = 2000;
/// How often one job may be sent to a cluster.
const SUBMISSIONS: usize = 3;

pub struct Request<'a> {
    pub column: &'a str,
    pub expression: &'a str,
    pub predicate: Option<&'a str>,
}

pub struct Outcome {
    pub run: Run,
    pub first_error: Option<String>,
    pub snapshot: Arc<Snapshot>,
}

impl Engine {
    /// `progress` counts the frames that are not already committed.
    pub async fn label(&self, request: &Request<'_>, progress: &ProgressBar) -> Result<Outcome> {
        let (started, started_at, snapshot) = (Instant::now(), entries::now(), &self.snapshot);
        slice::check_column_name(request.column)?;
        let videos = self.pick_videos(request.predicate).await?;
        let expression = Expression::compile(request.expression, &*slice::schema(&snapshot.manifest)?, &self.segment)?;
        let column = Column::new(&expression.data_type, Some(expression.definition.clone()))?;
        let replaces = check_change(&snapshot.manifest, request, &expression.definition)?;
        continue_column(&snapshot.manifest, &snapshot.manifest, request.column, &column)?;
        expression
            .all_failed(1, "")
            .to_bytes()
            .with_context(|| format!("values of the type {} cannot be stored", expression.data_type))?;

        let writer = Writer::begin(snapshot, plan::RUN_KIND)?;
        let mut plan = Plan::new(snapshot, request.column, &expression, |video| videos.contains(video)).await?;
        plan.adopt_unfinished(snapshot).await?;
        let receipts = self.compute(&writer, &expression.definition, &plan.units, progress).await;
        let place = if self.cluster.is_some() { "the cluster's job" } else { "the run" };
        let receipts = receipts.with_context(|| {
            format!("{place} stopped with nothing committed, and labelling again reuses what it finished")
        })?;

        let first_error = receipts.iter().find_map(|receipt| receipt.first_error.clone());
        if let Some(error) =
            first_error.as_ref().filter(|_| replaces && receipts.iter().all(|receipt| receipt.sidecar.labelled == 0))
        {
            bail!("every frame failed, so the column '{}' is left as it was. The first: {error}", request.column);
        }
        let mut run = Run {
            run_id: writer.run_id().into(),
            started_at,
            seconds: started.elapsed().as_secs_f64(),
            ..self.record(request, &expression.definition, &plan, &receipts)
        };
        let draft = async |latest: &Snapshot| {
            let column = continue_column(&snapshot.manifest, &latest.manifest, request.column, &column)?;
            run.version = latest.manifest.version + 1;
            let sidecars = receipts.iter().map(|receipt| receipt.sidecar.clone()).collect();
            Ok(Draft {
                run: Some(run.clone()),
                column: Some((request.column.into(), column, sidecars)),
                ..Draft::default()
            })
        };
        let snapshot = writer.commit(snapshot.clone(), draft).await?;
        Ok(Outcome { run, first_error, snapshot })
    }

    async fn compute(
        &self,
        writer: &Writer,
        definition: &Definition,
        units: &[Unit],
        progress: &ProgressBar,
    ) -> Result<Vec<Receipt>> {
        let mut models = Models::clone(&self.segment.models);
        models.by_name.retain(|name, _| definition.models.contains_key(name));
        let job = Job {
            manifest: self.snapshot.manifest.clone(),
            definition: definition.clone(),
            models: Arc::new(models),
            run_id: writer.run_id().into(),
            folder: writer.folder(),
        };
        let task = LabelTask::new(self.snapshot.store.clone(), job);
        progress.set_length(frames(units.iter()));
        let work = async {
            let mut receipts = Vec::new();
            for units in units.chunks(UNITS_PER_JOB) {
                let table = Arc::new(LabelTable { task: task.clone(), units: units.to_vec() });
                receipts.extend(if self.cluster.is_some() {
                    self.submit(table).await?
                } else {
                    self.run_here(table, progress).await?
                });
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
            never = self.watch(writer, units, progress), if self.cluster.is_some() && !progress.is_hidden() => match never {},
        }
    }

    async fn run_here(&self, table: Arc<LabelTable>, progress: &ProgressBar) -> Result<Vec<Receipt>> {
        let mut batches = self.embedded.read_table(table)?.execute_stream().await?;
        let mut receipts = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            for receipt in rows::from_batch::<Receipt>(&batch)? {
                progress.inc(receipt.sidecar.file.rows as u64);
                receipts.push(receipt);
            }
        }
        Ok(receipts)
    }

    /// Receipts wait on the executors that made them, so a job can succeed and still lose some with an
    /// executor. It is then sent again, and its units only find their sidecars.
    async fn submit(&self, table: Arc<LabelTable>) -> Result<Vec<Receipt>> {
        let mut attempts = 1..SUBMISSIONS;
        loop {
            match self.context().read_table(table.clone())?.collect().await {
                Ok(batches) => return batches.iter().map(rows::from_batch).flatten_ok().collect(),
                // Ballista marks the scheduler's own verdict by its wording alone.
                Err(error) if error.find_root().message().starts_with("Job ") || attempts.next().is_none() => {
                    return Err(error.into());
                }
                Err(error) => tracing::warn!("sending the job again, since its receipts did not arrive: {error}"),
            }
        }
    }

    /// A cluster gives its receipts only when a job ends, so progress is read from the run's folder.
    async fn watch(&self, writer: &Writer, units: &[Unit], progress: &ProgressBar) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(Duration::from_millis(1000 + units.len() as u64 / 10)).await;
            if let Ok(written) = plan::written(&self.snapshot, &writer.folder()).await {
                progress.set_position(frames(units.iter().filter(|unit| written.contains_key(&unit.key))));
            }
        }
    }

    fn record(&self, request: &Request<'_>, definition: &Definition, plan: &Plan, receipts: &[Receipt]) -> Run {
        let list =
            |names: &mut dyn Iterator<Item = &String>| Some(names.unique().join(", ")).filter(|list| !list.is_empty());
        let computed = |receipt: &Receipt| receipt.sidecar.labelled - receipt.frames_reused;
        let workers = receipts.iter().filter(|receipt| computed(receipt) + receipt.sidecar.failed > 0);
        Run {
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

fn frames<'a>(units: impl Iterator<Item = &'a Unit>) -> u64 {
    units.map(|unit| unit.slice.segment.frames() as u64).sum()
}

/// Refuses a change that would lose source data or mix definitions, and says whether it replaces
/// the column.
fn check_change(manifest: &Manifest, request: &Request<'_>, definition: &Definition) -> Result<bool> {
    let name = request.column;
    let mut inputs = definition.inputs.iter().collect_vec();
    let mut seen = std::collections::HashSet::new();
    while let Some(input) = inputs.pop() {
        ensure!(input != name, "the column '{name}' would be computed from itself: name a new column");
        if seen.insert(input) {
            inputs.extend(
                manifest
                    .columns
                    .get(input)
                    .and_then(|column| column.definition.as_ref())
                    .into_iter()
                    .flat_map(|definition| &definition.inputs),
            );
        }
    }
    let Some(existing) = manifest.columns.get(name) else { return Ok(false) };
    let existing = existing
        .definition_hash()
        .with_context(|| format!("the column '{name}' was imported, and is never recomputed: name a new column"))?;
    let replaces = existing != definition.hash;
    ensure!(
        !replaces || request.predicate.is_none(),
        "the column '{name}' was made with another expression or model, and a column never mixes two: name a new column, or leave out --where"
    );
    Ok(replaces)
}

/// The column to commit on top of `latest`. It keeps the corrections there, and the sidecars if they are its own kind.
fn continue_column(started: &Manifest, latest: &Manifest, name: &str, ours: &Column) -> Result<Column> {
    let [before, now] = [started, latest].map(|manifest| manifest.columns.get(name));
    let corrections = now.map(|now| now.corrections.clone()).unwrap_or_default();
    match now {
        Some(now) if now.definition_hash() == ours.definition_hash() => {
            Ok(Column { sidecars: now.sidecars.clone(), corrections, ..ours.clone() })
        }
        _ if !corrections.is_empty() && ours.data_type()? != mask::data_type() => {
            bail!("the column '{name}' has corrected masks, which would be lost: name a new column")
        }
        _ if now.map(Column::definition_hash) == before.map(Column::definition_hash) => {
            Ok(Column { corrections, ..ours.clone() })
        }
        _ => bail!(
            "another run changed the definition of '{name}' meanwhile. To replace it, run this again: finished work is kept"
        ),
    }
}
