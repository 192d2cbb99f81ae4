//! A job's steps that only read one version of the lake: tracking, checks, tables and the report. A step whose result
//! from the last run still stands is not run.

use super::context::{JobContext, Mode};
use super::file::{Job, Query, Report};
use super::output::{JobOutput, hash_file};
use super::summary::{Step, StepKind, StepOutcome, Summary};
use crate::engine::Engine;
use crate::progress::Activity;
use crate::report;
use crate::tables::analysis::join_cached;
use crate::transfer::table::{self, Format};
use anyhow::Result;
use arrow::array::{AsArray, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use framelake_analysis::messages::{describe, listing};
use framelake_lake::cells::boxes;
use framelake_lake::{Manifest, Snapshot, StoreFailure, hash_of};
use futures::TryStreamExt;
use itertools::Itertools;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many rows of a failed check the summary shows.
const MAX_EXAMPLES: usize = 10;

/// One step as the job file has it. Its serialised form is hashed into the step's key.
#[derive(Clone, Copy, serde::Serialize)]
enum StepDefinition<'a> {
    Track(&'a str),
    Check(&'a Query),
    Table(&'a Query),
    Report(&'a Report),
}

/// What the read-only steps of one run share.
pub struct ResultSteps<'a> {
    pub snapshot: &'a Arc<Snapshot>,
    pub context: &'a JobContext,
    pub output: Option<&'a JobOutput>,
    /// The previous run's summary.
    pub last: Option<Summary>,
    /// In a dry run, whether the steps before would change the lake.
    pub lake_will_change: bool,
}

impl ResultSteps<'_> {
    /// Runs each step that is due, and adds all to `steps`. A step that fails does not stop the others.
    pub async fn make(&self, job: &Job, steps: &mut Vec<Step>) -> Result<()> {
        let engine = self.context.embedded_engine(self.snapshot).await?;
        let tracks =
            job.track.iter().map(|track| (StepKind::Track, &track.column, StepDefinition::Track(&track.column)));
        let checks = job.check.iter().map(|check| (StepKind::Check, &check.name, StepDefinition::Check(check)));
        let tables = job.table.iter().map(|table| (StepKind::Table, &table.name, StepDefinition::Table(table)));
        let report = job.report.iter().map(|report| (StepKind::Report, &report.name, StepDefinition::Report(report)));
        for (kind, name, definition) in tracks.chain(checks).chain(tables).chain(report) {
            let build = (
                env!("CARGO_PKG_VERSION"),
                framelake_analysis::measure::REVISION,
                framelake_analysis::track::REVISION,
                framelake_analysis::events::REVISION,
            );
            let name = name.clone();
            let key = hash_of(&(build, definition));
            let mut step =
                Step { kind, name, key, due_because: Some("it is new".into()), outcome: StepOutcome::default() };
            match self.run_if_due(&engine, definition, &mut step).await {
                Err(error) if error.is::<StoreFailure>() => return Err(error),
                Err(error) => step.outcome.error = Some(describe(&error)),
                Ok(()) => {}
            }
            steps.push(step);
        }
        Ok(())
    }

    /// Decides whether a step is due, and either runs it or copies its last outcome into `step`.
    async fn run_if_due(&self, engine: &Engine, definition: StepDefinition<'_>, step: &mut Step) -> Result<()> {
        if self.lake_will_change {
            step.due_because = Some("the lake will change".into());
            return Ok(());
        }
        let is_repeatable = match definition {
            StepDefinition::Check(query) | StepDefinition::Table(query) => {
                engine.is_repeatable(query.statement()?).await?
            }
            StepDefinition::Report(Report { predicate: Some(predicate), .. }) => {
                engine.is_repeatable(Engine::parse(&Engine::video_selection_sql(predicate)?)?.remove(0)).await?
            }
            StepDefinition::Track(_) | StepDefinition::Report(_) => true,
        };
        let mut earlier = self.last.iter().flat_map(|last| last.steps.iter().map(move |old| (last, old)));
        if let Some((last, old)) = earlier.find(|(_, old)| (old.kind, &old.name) == (step.kind, &step.name)) {
            let Manifest { version, run_id, .. } = &self.snapshot.manifest;
            let reason = match (self.output, &old.outcome.hash) {
                _ if (last.lake_version, &last.lake_run_id) != (*version, run_id) => "the lake has changed",
                _ if old.key != step.key => "the step, or framelake, has changed",
                _ if old.outcome.error.is_some() => "it failed last time",
                _ if !is_repeatable => "it reads more than the lake",
                (Some(output), Some(hash)) if !output.still_has(&step.name, hash).await? => {
                    "its file is gone or changed"
                }
                _ => {
                    step.due_because = None;
                    step.outcome = old.outcome.clone();
                    return Ok(());
                }
            };
            step.due_because = Some(reason.into());
        }
        if self.context.mode == Mode::Real {
            tracing::info!("{} {}", step.kind, step.name);
            step.outcome = self.run(engine, definition, &step.name).await?;
        }
        Ok(())
    }

    /// Runs one step, and stages its file if it has one.
    async fn run(&self, engine: &Engine, definition: StepDefinition<'_>, name: &str) -> Result<StepOutcome> {
        let path = self.output.map(|output| output.staged_path(name)).unwrap_or_default();
        let mut warnings = Vec::new();
        let count = match definition {
            StepDefinition::Track(column) => return self.track(column).await,
            StepDefinition::Check(query) => {
                let batches = engine.execute_with_caveats(query.statement()?, &mut warnings).await?;
                let outcome = check(batches).await?;
                return Ok(StepOutcome { warnings, ..outcome });
            }
            StepDefinition::Table(query) => {
                let batches = engine.execute_with_caveats(query.statement()?, &mut warnings).await?;
                let rows = Arc::new(AtomicUsize::new(0));
                let schema = batches.schema();
                let counter = rows.clone();
                let counted =
                    batches.inspect_ok(move |batch| _ = counter.fetch_add(batch.num_rows(), Ordering::Relaxed));
                let counted = Box::pin(RecordBatchStreamAdapter::new(schema, counted));
                table::write(counted, query.format()?, File::create(&path)?).await?;
                rows.load(Ordering::Relaxed)
            }
            StepDefinition::Report(Report { column, predicate, by, frames, .. }) => {
                let request = report::ReportRequest {
                    column,
                    predicate: predicate.as_deref(),
                    by: by.as_deref(),
                    frames: *frames,
                };
                let page = report::page(engine, &request, &self.context.progress.start(Activity::Report)).await?;
                std::fs::write(&path, page.html)?;
                page.shots
            }
        };
        Ok(StepOutcome { count: Some(count), hash: Some(hash_file(&path)?), warnings, ..StepOutcome::default() })
    }

    /// Analyses a column to fill the cache, on the cluster if there is one, so that the other steps only read it.
    /// The results are then joined by groups of videos.
    async fn track(&self, column: &str) -> Result<StepOutcome> {
        let engine = self.context.engine(self.snapshot).await?;
        let has_boxes = self.snapshot.column(column)?.data_type()? == boxes::data_type();
        // A shot with a verdict has been tracked, so its problems are for a check to raise.
        let failure = "CASE WHEN quality IS NULL THEN problems END";
        let (problems, table) = if has_boxes { ("NULL", "to_annotate") } else { (failure, "shots") };
        let quoted = column.replace('\'', "''");
        let query =
            format!("SELECT DISTINCT video, CAST({problems} AS VARCHAR) FROM {table}('{quoted}') ORDER BY video");
        let batches: Vec<RecordBatch> = engine.execute(Engine::parse(&query)?.remove(0)).await?.try_collect().await?;
        join_cached(self.snapshot, column).await?;
        let rows = batches
            .iter()
            .flat_map(|batch| batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_string::<i32>()));
        let failures =
            rows.filter_map(|(video, problems)| Some(format!("the video '{}': {}", video?, problems?))).collect_vec();
        let error = (!failures.is_empty()).then(|| listing(failures));
        Ok(StepOutcome {
            count: Some(batches.iter().map(RecordBatch::num_rows).sum()),
            error,
            ..StepOutcome::default()
        })
    }
}

/// The outcome of a check's query, each of whose rows is a failure.
async fn check(mut batches: SendableRecordBatchStream) -> Result<StepOutcome> {
    let mut rows = 0;
    let mut first = Vec::new();
    let mut json = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        if rows < MAX_EXAMPLES {
            first.push(batch.slice(0, batch.num_rows().min(MAX_EXAMPLES - rows)));
        }
        rows += batch.num_rows();
    }
    table::write(Box::pin(MemoryStream::try_new(first, batches.schema(), None)?), Format::Json, &mut json).await?;
    Ok(StepOutcome { count: Some(rows), examples: serde_json::from_slice(&json)?, ..StepOutcome::default() })
}
