//! Runs a job file's steps in their fixed order: ingest, label, track, check, tables, report.
//!
//! A job takes no lock. Each step works out what is due from the lake, and commits as the single
//! commands do, so runs may overlap or be killed at any point.

mod context;
mod file;
mod incremental_ingest;
mod location;
mod output;
mod results;
mod summary;

pub use context::{JobContext, Mode};
pub use file::{Ingest, Job};
pub use summary::{Status, Summary};

use crate::engine::NoVideoMatches;
use crate::engine::label::{LabelOutcome, LabelRequest};
use crate::progress::Activity;
use anyhow::{Context, Result};
use datafusion::error::DataFusionError;
use framelake_analysis::messages::describe;
use framelake_lake::{Snapshot, StoreFailure, Writer, entries};
use location::Location;
use output::JobOutput;
use results::ResultSteps;
use std::sync::Arc;
use std::time::Instant;
use summary::{IngestSummary, LabelSummary};

/// The state of one run of a job. `snapshot` is the lake version that its steps have reached.
struct JobRun<'a> {
    job: &'a Job,
    context: &'a JobContext,
    output: Option<JobOutput>,
    snapshot: Arc<Snapshot>,
    summary: Summary,
}

/// Runs the job, and publishes its files and summary. What goes wrong in a step is reported in the summary, not as an
/// error.
pub async fn run(job: &Job, snapshot: Arc<Snapshot>, context: &JobContext) -> Result<Summary> {
    let started = Instant::now();
    let dry_run = context.mode == Mode::Dry;
    let output =
        job.output.as_ref().map(|location| JobOutput::new(Location::open(location, context.patience)?)).transpose()?;
    let summary = Summary { dry_run, started_at: entries::now(), ..Summary::default() };
    let mut run = JobRun { job, context, output, snapshot: snapshot.clone(), summary };
    let outcome =
        if dry_run { run.steps().await } else { Writer::run(&snapshot, "job", async |_| run.steps().await).await };

    let JobRun { mut summary, snapshot, output, .. } = run;
    summary.lake_id = snapshot.manifest.lake_id.clone();
    summary.lake_version = snapshot.manifest.version;
    summary.lake_run_id = snapshot.manifest.run_id.clone();
    summary.seconds = started.elapsed().as_secs_f64();
    summary.end(outcome);
    if let Some(output) = output.filter(|_| !dry_run)
        && let Err(error) = output.publish(&summary, &snapshot.store).await
    {
        summary.end(Err(error));
    }
    Ok(summary)
}

/// Whether planning failed because an expression names a column that does not exist.
fn lacks_a_column(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<DataFusionError>()
        .is_some_and(|error| matches!(error.find_root(), DataFusionError::SchemaError(..)))
}

impl Summary {
    /// Sets the status, and keeps the first error that stopped the run.
    fn end(&mut self, outcome: Result<()>) {
        self.error = self.error.take().or(outcome.err().map(|error| describe(&error)));
        self.status = match self.error {
            Some(_) => Status::Stopped,
            None if self.failures().is_empty() => Status::Ok,
            None => Status::Failed,
        };
    }
}

impl JobRun<'_> {
    /// Runs all steps. An error stops the job.
    async fn steps(&mut self) -> Result<()> {
        // An output that cannot be reached shows before hours of work.
        let last = match &self.output {
            Some(output) => output.last_summary(&self.snapshot.manifest.lake_id).await?,
            None => None,
        };
        for step in &self.job.ingest {
            let mut ingested = IngestSummary::default();
            let outcome = incremental_ingest::run(&mut self.snapshot, step, self.context, &mut ingested).await;
            self.summary.ingest.push(ingested);
            outcome?;
        }
        if !self.job.ingest.is_empty() && self.snapshot.videos().await?.is_empty() && !self.lake_will_change() {
            tracing::info!("the lake has no video yet, so there is nothing more to do");
            return Ok(());
        }
        self.label_all().await?;
        let snapshot = &self.snapshot;
        let output = self.output.as_ref();
        let lake_will_change = self.lake_will_change();
        ResultSteps { snapshot, context: self.context, output, last, lake_will_change }
            .make(self.job, &mut self.summary.steps)
            .await
    }

    /// Runs the label steps, and goes round again after any commit: a label may come before its input, and another run
    /// may have added videos, on which the checks would fail.
    async fn label_all(&mut self) -> Result<()> {
        for round in 0..self.job.label.len() + 2 {
            let version = self.snapshot.manifest.version;
            let mut waiting = None;
            for (i, step) in self.job.label.iter().enumerate() {
                let is_new = |later: &file::Label| !self.snapshot.manifest.columns.contains_key(&later.column);
                let input_may_come = waiting.is_some() || self.job.label[i + 1..].iter().any(is_new);
                let labelled =
                    match self.label(step, round == 0).await.with_context(|| format!("label {}", step.column)) {
                        Err(error) if input_may_come && lacks_a_column(&error) => {
                            waiting.get_or_insert(error);
                            continue;
                        }
                        labelled => labelled?,
                    };
                self.summary
                    .labels
                    .extend(Some(labelled).filter(|labelled| round == 0 || labelled.due_because.is_some()));
            }
            if version == self.snapshot.manifest.version {
                waiting.map_or(Ok(()), Err)?;
                break;
            }
        }
        if !self.summary.dry_run {
            let columns = self.context.embedded_engine(&self.snapshot).await?.columns().await?.into_iter();
            self.summary.outdated = columns.filter_map(|column| Some((column.name, column.outdated?))).collect();
        }
        Ok(())
    }

    /// Whether a dry run has found videos to ingest.
    fn videos_will_come(&self) -> bool {
        self.summary.dry_run && self.summary.ingest.iter().any(|ingested| !ingested.new.is_empty())
    }

    /// Whether a dry run has skipped work that would change the lake.
    fn lake_will_change(&self) -> bool {
        let Summary { dry_run, ingest, labels, .. } = &self.summary;
        let is_due = ingest.iter().any(|ingested| ingested.changed_by_sheet > 0)
            || labels.iter().any(|label| label.due_because.is_some());
        self.videos_will_come() || (*dry_run && is_due)
    }

    /// Runs one label step. Without `may_retry`, a column whose only due frames have failed before is left alone.
    async fn label(&mut self, step: &file::Label, may_retry: bool) -> Result<LabelSummary> {
        let request =
            LabelRequest { column: &step.column, expression: &step.expression, predicate: step.predicate.as_deref() };
        let engine = self.context.engine(&self.snapshot).await?;
        let mut labelled = LabelSummary { column: step.column.clone(), ..LabelSummary::default() };
        let prepared = match engine.prepare(&request).await {
            Err(error) if self.lake_will_change() && !error.is::<StoreFailure>() => {
                let reason = format!("the steps before it will change the lake. As it is now: {}", describe(&error));
                return Ok(LabelSummary { due_because: Some(reason), ..labelled });
            }
            Err(error) if error.is::<NoVideoMatches>() => {
                tracing::warn!("label {}: {error}", step.column);
                return Ok(LabelSummary { matches_nothing: true, ..labelled });
            }
            Ok(prepared) if !may_retry && prepared.only_retries() => return Ok(labelled),
            prepared => prepared?,
        };
        labelled.due_because = prepared.reason();
        labelled.frames_due = prepared.frames_due();
        if self.context.mode == Mode::Dry {
            labelled.due_because = labelled.due_because.or_else(|| self.foreseen_reason(&step.column));
        } else if let Some(reason) = &labelled.due_because {
            tracing::info!("labelling {} frames of '{}', since {reason}", labelled.frames_due, step.column);
            let LabelOutcome { run, first_error, snapshot, .. } =
                engine.label(prepared, &self.context.progress.start(Activity::Label)).await?;
            labelled.frames_computed = run.frames_computed;
            labelled.frames_failed = run.frames_failed;
            labelled.first_error = first_error;
            self.snapshot = snapshot;
        }
        Ok(labelled)
    }

    /// Why a column that is up to date would not be after the steps that a dry run has passed over.
    fn foreseen_reason(&self, column: &str) -> Option<String> {
        let inputs = self.snapshot.manifest.lineage(column);
        let mut due = self.summary.labels.iter().filter(|label| label.due_because.is_some());
        let input = due.find(|label| label.column != column && inputs.contains_key(label.column.as_str()));
        let new_videos = self.videos_will_come().then(|| "there will be new videos".into());
        new_videos.or(input.map(|input| format!("its input '{}' will change", input.column)))
    }
}
