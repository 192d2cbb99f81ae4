//! The steps that read one version of the lake: tracking, checks, tables and the report. A step
//! whose result from last time still stands is not run.

use super::context::{JobContext, Mode};
use super::file::{Job, Query, Report};
use super::place::Place;
use super::summary::{Kind, Outcome, SUMMARY_FILE, Step, Summary};
use crate::engine::Engine;
use crate::progress::Activity;
use crate::report;
use crate::transfer::table::{self, Format};
use anyhow::Result;
use arrow::array::{AsArray, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use framelake_analysis::messages::{describe, listing};
use framelake_formats::output;
use framelake_lake::cells::boxes;
use framelake_lake::{Manifest, Snapshot, Store, StoreFailure, hash_of};
use futures::TryStreamExt;
use itertools::Itertools;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use tempfile::TempDir;

/// Rows of a failed check that the summary shows.
const EXAMPLES: usize = 10;

/// Where a job's files go. They wait in a folder of their own until the job ends.
pub struct Output {
    place: Place,
    staged: TempDir,
}

impl Output {
    pub fn new(place: Place) -> Result<Self> {
        Ok(Self { place, staged: tempfile::tempdir()? })
    }

    /// The summary that is there, if it is of this lake and can be read.
    pub async fn last_summary(&self, lake_id: &str) -> Result<Option<Summary>> {
        let path = self.place.root.join(SUMMARY_FILE);
        let summary =
            if self.place.fetch(&path).await? { serde_json::from_slice(&std::fs::read(path)?).ok() } else { None };
        Ok(summary.filter(|summary: &Summary| summary.lake_id == lake_id))
    }

    async fn still_has(&self, name: &str, hash: &str) -> Result<bool> {
        let path = self.place.root.join(name);
        Ok(self.place.fetch(&path).await? && hash_file(&path)? == hash)
    }

    /// The summary goes last, so that it never tells of files that are not there.
    pub async fn publish(&self, summary: &Summary, store: &Store) -> Result<()> {
        let last = self.last_summary(&summary.lake_id).await?;
        if let Some(last) = &last
            && last.lake_version > summary.lake_version
            && Manifest::read(store, last.lake_version).await?.is_some_and(|newer| newer.run_id == last.lake_run_id)
        {
            tracing::warn!("{} is left as it is: another run has written a newer version there", self.place.location);
            return Ok(());
        }
        let path = |name: &str| self.staged.path().join(name);
        std::fs::write(path(SUMMARY_FILE), serde_json::to_vec_pretty(summary)?)?;
        let written = summary.steps.iter().filter(|step| step.due_because.is_some() && step.outcome.hash.is_some());
        for Step { name, kind, .. } in written {
            let table = Format::of(Path::new(name)).filter(|_| *kind == Kind::Table);
            let is_own =
                last.iter().flat_map(|last| &last.steps).any(|old| old.name == *name && old.outcome.hash.is_some());
            let kind =
                if is_own { output::OutputKind::Own } else { table.map_or(output::OutputKind::Report, Format::kind) };
            self.place.put(name, &path(name), kind).await?;
        }
        self.place.put(SUMMARY_FILE, &path(SUMMARY_FILE), output::OutputKind::Summary).await
    }
}

fn hash_file(path: &Path) -> Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_hex().to_string())
}

#[derive(Clone, Copy, serde::Serialize)]
enum Task<'a> {
    Track(&'a str),
    Check(&'a Query),
    Table(&'a Query),
    Report(&'a Report),
}

pub struct Results<'a> {
    pub snapshot: &'a Arc<Snapshot>,
    pub context: &'a JobContext,
    pub output: Option<&'a Output>,
    pub last: Option<Summary>,
    /// In a dry run, whether the steps before would change the lake.
    pub lake_will_change: bool,
}

impl Results<'_> {
    /// A step that fails does not stop the others.
    pub async fn make(&self, job: &Job, steps: &mut Vec<Step>) -> Result<()> {
        let engine = self.context.embedded_engine(self.snapshot).await?;
        let tracks = job.track.iter().map(|track| (Kind::Track, &track.column, Task::Track(&track.column)));
        let checks = job.check.iter().map(|check| (Kind::Check, &check.name, Task::Check(check)));
        let tables = job.table.iter().map(|table| (Kind::Table, &table.name, Task::Table(table)));
        let report = job.report.iter().map(|report| (Kind::Report, &report.name, Task::Report(report)));
        for (kind, name, task) in tracks.chain(checks).chain(tables).chain(report) {
            let build = (
                env!("CARGO_PKG_VERSION"),
                framelake_analysis::measure::REVISION,
                framelake_analysis::track::REVISION,
                framelake_analysis::events::REVISION,
            );
            let (name, key) = (name.clone(), hash_of(&(build, task)));
            let mut step = Step { kind, name, key, due_because: Some("it is new".into()), outcome: Outcome::default() };
            match self.make_one(&engine, task, &mut step).await {
                Err(error) if error.is::<StoreFailure>() => return Err(error),
                Err(error) => step.outcome.error = Some(describe(&error)),
                Ok(()) => {}
            }
            steps.push(step);
        }
        Ok(())
    }

    async fn make_one(&self, engine: &Engine, task: Task<'_>, step: &mut Step) -> Result<()> {
        if self.lake_will_change {
            step.due_because = Some("the lake will change".into());
            return Ok(());
        }
        let is_repeatable = match task {
            Task::Check(query) | Task::Table(query) => engine.is_repeatable(query.statement()?).await?,
            Task::Report(Report { predicate: Some(predicate), .. }) => {
                engine.is_repeatable(Engine::parse(&Engine::picking(predicate)?)?.remove(0)).await?
            }
            Task::Track(_) | Task::Report(_) => true,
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
                    (step.due_because, step.outcome) = (None, old.outcome.clone());
                    return Ok(());
                }
            };
            step.due_because = Some(reason.into());
        }
        if self.context.mode == Mode::Real {
            tracing::info!("{} {}", step.kind, step.name);
            step.outcome = self.run(engine, task, &step.name).await?;
        }
        Ok(())
    }

    async fn run(&self, engine: &Engine, task: Task<'_>, name: &str) -> Result<Outcome> {
        let path = self.output.map(|output| output.staged.path().join(name)).unwrap_or_default();
        let mut warnings = Vec::new();
        let count = match task {
            Task::Track(column) => return self.track(column).await,
            Task::Check(query) => {
                let outcome = check(engine.execute_noting(query.statement()?, &mut warnings).await?).await?;
                return Ok(Outcome { warnings, ..outcome });
            }
            Task::Table(query) => {
                let (batches, rows) =
                    (engine.execute_noting(query.statement()?, &mut warnings).await?, Arc::new(AtomicUsize::new(0)));
                let (schema, counter) = (batches.schema(), rows.clone());
                let counted =
                    batches.inspect_ok(move |batch| _ = counter.fetch_add(batch.num_rows(), Ordering::Relaxed));
                let counted = Box::pin(RecordBatchStreamAdapter::new(schema, counted));
                table::write(counted, query.format()?, File::create(&path)?).await?;
                rows.load(Ordering::Relaxed)
            }
            Task::Report(Report { column, predicate, frames, .. }) => {
                let request = report::Request { column, predicate: predicate.as_deref(), frames: *frames };
                let page = report::page(engine, &request, &self.context.progress.start(Activity::Report)).await?;
                std::fs::write(&path, page.html)?;
                page.shots
            }
        };
        Ok(Outcome { count: Some(count), hash: Some(hash_file(&path)?), warnings, ..Outcome::default() })
    }

    /// Fills the cache, on the cluster if there is one, so that the other steps only read it.
    async fn track(&self, column: &str) -> Result<Outcome> {
        let engine = self.context.engine(self.snapshot).await?;
        let has_boxes = self.snapshot.column(column)?.data_type()? == boxes::data_type();
        let (problems, table) = if has_boxes { ("NULL", "to_annotate") } else { ("problems", "shots") };
        let column = column.replace('\'', "''");
        let query =
            format!("SELECT DISTINCT video, CAST({problems} AS VARCHAR) FROM {table}('{column}') ORDER BY video");
        let batches: Vec<RecordBatch> = engine.execute(Engine::parse(&query)?.remove(0)).await?.try_collect().await?;
        let rows = batches
            .iter()
            .flat_map(|batch| batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_string::<i32>()));
        let failures =
            rows.filter_map(|(video, problems)| Some(format!("the video '{}': {}", video?, problems?))).collect_vec();
        let error = (!failures.is_empty()).then(|| listing(failures));
        Ok(Outcome { count: Some(batches.iter().map(RecordBatch::num_rows).sum()), error, ..Outcome::default() })
    }
}

/// Each row of the query is a failure.
async fn check(mut batches: SendableRecordBatchStream) -> Result<Outcome> {
    let (mut rows, mut first, mut json) = (0, Vec::new(), Vec::new());
    while let Some(batch) = batches.try_next().await? {
        if rows < EXAMPLES {
            first.push(batch.slice(0, batch.num_rows().min(EXAMPLES - rows)));
        }
        rows += batch.num_rows();
    }
    table::write(Box::pin(MemoryStream::try_new(first, batches.schema(), None)?), Format::Json, &mut json).await?;
    Ok(Outcome { count: Some(rows), examples: serde_json::from_slice(&json)?, ..Outcome::default() })
}
