//! Reading a lake: SQL, its status, and reports.

use super::{Error, Result, Session};
use crate::engine::Engine;
use crate::engine::status::ColumnStatus;
use crate::progress::Activity;
use crate::report;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement;
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_lake::Snapshot;
use framelake_lake::entries::{Model, Video};
use futures::{StreamExt, future, stream};
use std::path::Path;
use std::sync::Arc;

/// Runs statements on one version of the lake. A view or table that one statement creates is there for the next.
pub struct SqlContext {
    session: Session,
    engine: Engine,
}

/// What one version of the lake holds.
pub struct LakeStatus {
    pub version: i64,
    pub videos: Vec<Video>,
    /// The newest version of each model.
    pub models: Vec<Model>,
    /// A damaged column leaves the rest of the status readable.
    pub columns: Result<Vec<ColumnStatus>>,
}

pub struct WrittenReport {
    /// The number of videos, or of training runs, on the page.
    pub entries: usize,
    pub bytes: usize,
}

impl SqlContext {
    /// Splits a script into its statements.
    pub fn parse(script: &str) -> Result<Vec<Statement>> {
        Ok(Engine::parse(script)?)
    }

    /// Starts a statement. If the session is cancelled meanwhile, the rows end with an error, never just early.
    pub async fn execute(&self, statement: Statement) -> Result<SendableRecordBatchStream> {
        let batches = self.session.cancellable(self.engine.execute(statement)).await?;
        let schema = batches.schema();
        let cancellation = self.session.cancellation.clone();
        let batches = batches.take_until(cancellation.clone().cancelled_owned());
        let cancelled = stream::once(future::ready(Err(DataFusionError::External(Box::new(Error::Cancelled)))));
        let ending = cancelled.filter(move |_| future::ready(cancellation.is_cancelled()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches.chain(ending))))
    }
}

impl Session {
    /// A context for statements, which run on the cluster if the settings name one.
    pub async fn sql(&self) -> Result<SqlContext> {
        let engine = self.cancellable(async { self.engine(&self.open().await?).await }).await?;
        Ok(SqlContext { session: self.clone(), engine })
    }

    pub async fn status(&self) -> Result<LakeStatus> {
        self.cancellable(async {
            let snapshot = self.open().await?;
            snapshot.check_exists()?;
            Ok(LakeStatus {
                version: snapshot.manifest.version,
                videos: snapshot.videos().await?.values().cloned().collect(),
                models: snapshot.current_models().await?.into_values().collect(),
                columns: self.embedded_engine(&snapshot).await?.columns().await.map_err(Error::from),
            })
        })
        .await
    }

    /// The columns that labelling again would change.
    pub async fn outdated_columns(&self, snapshot: &Arc<Snapshot>) -> Result<Vec<ColumnStatus>> {
        let mut columns = self.cancellable(async { self.embedded_engine(snapshot).await?.columns().await }).await?;
        columns.retain(|column| column.outdated.is_some());
        Ok(columns)
    }

    /// The outdated columns after a change to the columns `changed`. It returns none at once if no column reads those.
    pub async fn outdated_after(&self, snapshot: &Arc<Snapshot>, changed: &[&str]) -> Result<Vec<ColumnStatus>> {
        let mut definitions = snapshot.manifest.columns.values().flat_map(|column| &column.definition);
        let has_dependents = definitions.any(|definition| changed.iter().any(|&name| definition.inputs.contains(name)));
        if has_dependents { self.outdated_columns(snapshot).await } else { Ok(vec![]) }
    }

    /// Writes the HTML report on a column of masks or boxes.
    pub async fn report(&self, request: &report::ReportRequest<'_>, path: &Path) -> Result<WrittenReport> {
        self.write_report(path, async |engine| {
            let page = report::page(engine, request, &self.start_task(Activity::Report)).await?;
            Ok((page.html, page.shots))
        })
        .await
    }

    /// Writes the HTML report on the training runs for which a predicate over `trainings` holds, or on all.
    pub async fn report_trainings(&self, predicate: Option<&str>, path: &Path) -> Result<WrittenReport> {
        self.write_report(path, async |engine| report::trainings::page(engine, predicate).await).await
    }

    /// Writes a report to `path`. `render` gives the page and its number of entries. A path that cannot be written is
    /// refused before it runs.
    async fn write_report(
        &self,
        path: &Path,
        render: impl AsyncFnOnce(&Engine) -> anyhow::Result<(String, usize)>,
    ) -> Result<WrittenReport> {
        self.cancellable(async {
            let snapshot = self.open().await?;
            let output = OutputFile::create(path, OutputKind::Report)?;
            let (html, entries) = render(&self.embedded_engine(&snapshot).await?).await?;
            output.finish_with(html.as_bytes())?;
            Ok(WrittenReport { entries, bytes: html.len() })
        })
        .await
    }
}
