//! The query engine: DataFusion over one version of a lake, in this process or on a Ballista cluster.
//!
//! The lake is the store of videos and their columns. A label computes a column from a SQL expression, for each frame;
//! `label` plans and runs one.

mod caveats;
mod change;
mod expression;
pub mod guard;
mod inspect;
pub mod label;
pub mod memory;
pub mod pace;
pub mod parameters;
mod plan;
pub mod receipts;
mod remote;
mod resources;
mod retraction;
pub mod rules;
pub mod sample;
mod sql_limits;
pub mod status;
pub mod truth;
mod tune;
mod using;
pub mod work;

pub use remote::Cluster;
pub use resources::{LabelTotals, Resources};

use crate::functions::{self, Inference};
use crate::tables;
use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use framelake_analysis::messages::suggestion;
use framelake_formats::output::OutputKind;
use framelake_lake::Snapshot;
use futures::TryStreamExt;
use inspect::{any_node, has_nondeterministic_call, is_local_only, reads_images};
use std::collections::HashSet;
use std::sync::Arc;

/// The batch size of a query that reads images. Operators gather rows up to the batch size. At the default of 8,192,
/// images would take gigabytes.
const IMAGE_BATCH_ROWS: usize = 32;

/// The settings that every session needs, in one process or on a cluster.
pub fn configure(config: SessionConfig) -> SessionConfig {
    config
        .with_information_schema(true)
        .with_round_robin_repartition(false)
        // Leaf expression pushdown copies function calls, so models would run two or three times a row. It also breaks
        // aggregates over struct fields on a cluster.
        .set_bool("datafusion.optimizer.enable_leaf_expression_pushdown", false)
        // The schema check refuses sound queries, whose two plans differ on whether `coalesce` can be NULL.
        .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true)
        .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false)
}

/// The error of a `--where` that selects no video.
#[derive(Debug, thiserror::Error)]
#[error("no video matches the condition {predicate}{hint}")]
pub struct NoVideoMatches {
    predicate: String,
    hint: String,
}

/// Queries one version of a lake.
pub struct Engine {
    resources: Arc<Resources>,
    snapshot: Arc<Snapshot>,
    inference: Inference,
    /// The context that runs queries in this process.
    embedded: SessionContext,
    /// The cluster, if there is one, and the context that submits to it.
    cluster: Option<(Arc<dyn Cluster>, SessionContext)>,
}

impl Engine {
    /// Makes an engine over `snapshot`. With `cluster`, queries and labels run there. The cluster is not contacted
    /// until there is work for it.
    pub async fn new(
        resources: Arc<Resources>,
        snapshot: Arc<Snapshot>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<Self> {
        let inference = Inference::of(resources.models.clone(), &snapshot).await?;
        let with_functions_and_tables = |mut context: SessionContext| -> Result<SessionContext> {
            functions::register_all(&mut context, Some(&inference))?;
            context.add_analyzer_rule(Arc::new(functions::NullFields));
            tables::register_all(&context, &snapshot)?;
            Ok(context)
        };
        let config = configure(SessionConfig::new()).with_target_partitions(rayon::current_num_threads());
        let state = SessionStateBuilder::new()
            .with_default_features()
            .with_config(config)
            .with_runtime_env(resources.memory.runtime()?);
        let embedded = with_functions_and_tables(SessionContext::new_with_state(rules::install(state).build()))?
            .enable_url_table();
        let cluster = match cluster {
            Some(cluster) => {
                let context = SessionContext::new_with_state(cluster.session()?);
                Some((cluster, with_functions_and_tables(context)?))
            }
            None => None,
        };
        Ok(Self { resources, snapshot, inference, embedded, cluster })
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    /// The context in which a user's queries run.
    fn context(&self) -> &SessionContext {
        self.cluster.as_ref().map_or(&self.embedded, |(_, context)| context)
    }

    /// Splits a script into statements, and refuses SQL that is too large to plan.
    pub fn parse(script: &str) -> Result<Vec<Statement>> {
        sql_limits::parse_statements(script)
    }

    async fn plan(&self, context: &SessionContext, mut statement: Statement) -> Result<LogicalPlan> {
        using::resolve(&mut statement)?;
        let plan = context.state().statement_to_plan(statement).await;
        plan.map_err(|error| tables::explain_absence(&self.snapshot, error))
    }

    /// Runs a statement, and logs any caveats: warnings that the columns it reads are outdated or incomplete.
    pub async fn execute(&self, statement: Statement) -> Result<SendableRecordBatchStream> {
        self.execute_with_caveats(statement, &mut Vec::new()).await
    }

    /// Runs a statement. Warnings that its columns are outdated or incomplete are logged and added to `caveats`.
    pub async fn execute_with_caveats(
        &self,
        statement: Statement,
        caveats: &mut Vec<String>,
    ) -> Result<SendableRecordBatchStream> {
        let plan = self.plan(self.context(), statement).await?;
        if self.cluster.is_some() {
            let limits = "a cluster reads only the lake's tables, VALUES and views, and has no recursive queries";
            ensure!(!any_node(&plan, is_local_only)?, "{limits}: run this without --cluster");
        }
        if let LogicalPlan::Ddl(DdlStatement::DropTable(drop)) = &plan
            && tables::is_built_in(drop.name.table())
        {
            anyhow::bail!("'{}' is a built-in table: `framelake remove` takes out videos and columns", drop.name);
        }
        if let LogicalPlan::Copy(copy) = &plan {
            check_copy(&copy.output_url, &copy.file_type.get_ext())?;
        }
        // CREATE TABLE reads its rows as it is carried out and leaves no plan, so its input is kept for the caveats.
        let table_input = match &plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
                Some(self.context().state().optimize(&table.input)?)
            }
            _ => None,
        };
        let (mut state, plan) = self.context().execute_logical_plan(plan).await?.into_parts();
        let optimised = state.optimize(&plan)?;
        let mut cluster = self.cluster.as_ref();
        // Ballista cannot send a DESCRIBE, and drops the columns of an empty relation.
        if matches!(optimised, LogicalPlan::DescribeTable(_) | LogicalPlan::EmptyRelation(_)) {
            state = self.embedded.state();
            cluster = None;
        }
        let found = self.caveats(table_input.as_ref().unwrap_or(&optimised)).await?;
        for caveat in found {
            tracing::warn!("{caveat}");
            caveats.push(caveat);
        }
        if any_node(&optimised, reads_images)? {
            *state.config_mut() = state.config().clone().with_batch_size(IMAGE_BATCH_ROWS);
        }
        cluster.iter().try_for_each(|(cluster, _)| cluster.check(&optimised, &state))?;
        let frame = DataFrame::new(state, plan);
        match cluster {
            Some((cluster, _)) => {
                let rows = remote::run_with_resubmit(cluster.as_ref(), frame, remote::await_first_batch).await?;
                self.warn_of_left_out_shots(&optimised, rows).await
            }
            None => {
                let batches = frame.execute_stream().await?;
                let schema = batches.schema();
                let memory = self.resources.memory.clone();
                Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches.map_err(move |error| memory.explain(error)))))
            }
        }
    }

    /// Whether a query reads nothing but this version of the lake, so that it gives the same rows each time.
    pub async fn is_repeatable(&self, statement: Statement) -> Result<bool> {
        let plan = self.plan(&self.embedded, statement).await?;
        Ok(!any_node(&plan, is_local_only)? && !any_node(&plan, has_nondeterministic_call)?)
    }

    /// The query for the videos for which a predicate holds.
    pub fn video_selection_sql(predicate: &str) -> Result<String> {
        select_where("video", "videos", predicate)
    }

    /// Selects `columns` from the rows of `table` for which a user's `--where` holds.
    pub async fn select_rows(&self, columns: &str, table: &str, predicate: &str) -> Result<Vec<RecordBatch>> {
        let pick = async {
            let planned = self.embedded.sql(&select_where(columns, table, predicate)?).await;
            anyhow::Ok(planned.map_err(|error| tables::explain_absence(&self.snapshot, error))?.collect().await?)
        };
        pick.await.with_context(|| format!("--where takes a condition on the table {table}"))
    }

    /// The names of the videos for which a predicate over `videos` holds, or of all.
    pub async fn select_videos(&self, predicate: Option<&str>) -> Result<HashSet<String>> {
        self.snapshot.check_exists()?;
        let Some(predicate) = predicate else { return Ok(self.snapshot.videos().await?.keys().cloned().collect()) };
        let batches = self.select_rows("video", "videos", predicate).await?;
        let picked: HashSet<String> =
            batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten().map(String::from).collect();
        if picked.is_empty() {
            let videos = self.snapshot.videos().await?;
            let quoted = predicate.split('\'').nth(1);
            let unknown = quoted.filter(|name| predicate.contains("video") && !videos.contains_key(*name));
            let hint = unknown.map(|name| suggestion(name, videos.keys())).unwrap_or_default();
            return Err(NoVideoMatches { predicate: predicate.into(), hint }.into());
        }
        Ok(picked)
    }
}

/// Builds a SELECT around a user's predicate, after checking that the predicate is a single expression.
fn select_where(columns: &str, table: &str, predicate: &str) -> Result<String> {
    ensure!(sql_limits::parse_expression(predicate)?.alias.is_none(), "it must be one condition");
    Ok(format!("SELECT {columns} FROM {table} WHERE (\n{predicate}\n)"))
}

/// Refuses a `COPY` onto a file of another kind. DataFusion writes the file itself, and would replace whatever is
/// there.
fn check_copy(location: &str, format: &str) -> Result<()> {
    let path = std::path::Path::new(location.trim_start_matches("file://"));
    let kind = match format {
        _ if path.is_dir() => return Ok(()),
        "parquet" => OutputKind::Parquet,
        "arrow" => OutputKind::Arrow,
        "json" => OutputKind::JsonLines,
        _ => OutputKind::Csv,
    };
    kind.check_replaceable(path).with_context(|| format!("cannot write {location}"))
}
