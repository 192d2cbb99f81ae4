//! The SQL context, and the planning and running of a label.

mod caveats;
mod change;
mod expression;
pub mod guard;
pub mod label;
pub mod memory;
mod nesting;
pub mod pace;
mod plan;
pub mod receipts;
mod remote;
mod resources;
mod retraction;
pub mod rules;
pub mod sample;
pub mod status;
mod tune;
pub mod work;

pub use remote::Cluster;
pub use resources::{LabelTotals, Resources};

use crate::functions::{self, Inference, ModelCall};
use crate::tables::{self, LakeTable, slice};
use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::DdlStatement;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use framelake_analysis::messages::suggestion;
use framelake_formats::output::OutputKind;
use framelake_lake::Snapshot;
use futures::TryStreamExt;
use std::collections::HashSet;
use std::sync::Arc;

/// Operators gather rows up to the batch size. At the usual 8,192, images would take gigabytes.
const IMAGE_BATCH_ROWS: usize = 32;

/// The settings that every session needs, in one process or on a cluster.
pub fn configure(config: SessionConfig) -> SessionConfig {
    config
        .with_information_schema(true)
        .with_round_robin_repartition(false)
        // It copies function calls, so models would run two or three times a row, and it breaks
        // aggregates over struct fields on a cluster.
        .set_bool("datafusion.optimizer.enable_leaf_expression_pushdown", false)
        // It refuses sound queries, in which the two plans differ on whether `coalesce` can be NULL.
        .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true)
        .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false)
}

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
    embedded: SessionContext,
    cluster: Option<(Arc<dyn Cluster>, SessionContext)>,
}

impl Engine {
    /// With `cluster`, queries and labels run there. It is not contacted until there is work for it.
    pub async fn new(
        resources: Arc<Resources>,
        snapshot: Arc<Snapshot>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<Self> {
        let inference = Inference::of(resources.models.clone(), &snapshot).await?;
        let furnish = |mut context: SessionContext| -> Result<SessionContext> {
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
        let embedded = furnish(SessionContext::new_with_state(rules::install(state).build()))?.enable_url_table();
        let cluster = match cluster {
            Some(cluster) => Some((cluster.clone(), furnish(SessionContext::new_with_state(cluster.session()?))?)),
            None => None,
        };
        Ok(Self { resources, snapshot, inference, embedded, cluster })
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    fn context(&self) -> &SessionContext {
        self.cluster.as_ref().map_or(&self.embedded, |(_, context)| context)
    }

    /// The statements of a script.
    pub fn parse(script: &str) -> Result<Vec<Statement>> {
        nesting::statements(script)
    }

    async fn plan(&self, context: &SessionContext, statement: Statement) -> Result<LogicalPlan> {
        let plan = context.state().statement_to_plan(statement).await;
        plan.map_err(|error| tables::explain_absence(&self.snapshot, error))
    }

    pub async fn execute(&self, statement: Statement) -> Result<SendableRecordBatchStream> {
        self.execute_noting(statement, &mut Vec::new()).await
    }

    /// It also adds the warnings that it logs to `caveats`.
    pub async fn execute_noting(
        &self,
        statement: Statement,
        caveats: &mut Vec<String>,
    ) -> Result<SendableRecordBatchStream> {
        let plan = self.plan(self.context(), statement).await?;
        if self.cluster.is_some() {
            let limits = "a cluster reads only the lake's tables, VALUES and views, and has no recursive queries";
            ensure!(!any_node(&plan, needs_this_process)?, "{limits}: run this without --cluster");
        }
        if let LogicalPlan::Ddl(DdlStatement::DropTable(drop)) = &plan
            && tables::is_built_in(drop.name.table())
        {
            anyhow::bail!("'{}' is a built-in table: `framelake remove` takes out videos and columns", drop.name);
        }
        if let LogicalPlan::Copy(copy) = &plan {
            check_copy(&copy.output_url, &copy.file_type.get_ext())?;
        }
        // It reads its rows as it is carried out, and leaves no plan.
        let filling = match &plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
                Some(self.context().state().optimize(&table.input)?)
            }
            _ => None,
        };
        let (mut state, plan) = self.context().execute_logical_plan(plan).await?.into_parts();
        let optimised = state.optimize(&plan)?;
        let mut cluster = self.cluster.as_ref();
        // Ballista cannot send the first of these, and drops the columns of the second.
        if matches!(optimised, LogicalPlan::DescribeTable(_) | LogicalPlan::EmptyRelation(_)) {
            (state, cluster) = (self.embedded.state(), None);
        }
        for caveat in self.caveats(filling.as_ref().unwrap_or(&optimised)).await? {
            tracing::warn!("{caveat}");
            caveats.push(caveat);
        }
        if any_node(&optimised, reads_images)? {
            *state.config_mut() = state.config().clone().with_batch_size(IMAGE_BATCH_ROWS);
        }
        cluster.iter().try_for_each(|(cluster, _)| cluster.check(&optimised, &state))?;
        let frame = DataFrame::new(state, plan);
        match cluster {
            Some((cluster, _)) => remote::persist(cluster.as_ref(), frame, remote::started).await,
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
        Ok(!any_node(&plan, needs_this_process)? && !any_node(&plan, has_changing_function)?)
    }

    /// The query for the videos for which a predicate holds.
    pub fn picking(predicate: &str) -> Result<String> {
        select("video", "videos", predicate)
    }

    /// These columns of the rows for which a user's `--where` holds.
    pub async fn pick(&self, columns: &str, table: &str, predicate: &str) -> Result<Vec<RecordBatch>> {
        let pick = async {
            let planned = self.embedded.sql(&select(columns, table, predicate)?).await;
            anyhow::Ok(planned.map_err(|error| tables::explain_absence(&self.snapshot, error))?.collect().await?)
        };
        pick.await.with_context(|| format!("--where takes a condition on the table {table}"))
    }

    /// The names of the videos for which a predicate over `videos` holds, or of all.
    pub async fn pick_videos(&self, predicate: Option<&str>) -> Result<HashSet<String>> {
        self.snapshot.check_exists()?;
        let Some(predicate) = predicate else { return Ok(self.snapshot.videos().await?.keys().cloned().collect()) };
        let batches = self.pick("video", "videos", predicate).await?;
        let picked: HashSet<String> =
            batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten().map(String::from).collect();
        if picked.is_empty() {
            let (videos, quoted) = (self.snapshot.videos().await?, predicate.split('\'').nth(1));
            let unknown = quoted.filter(|name| predicate.contains("video") && !videos.contains_key(*name));
            let hint = unknown.map(|name| suggestion(name, videos.keys())).unwrap_or_default();
            return Err(NoVideoMatches { predicate: predicate.into(), hint }.into());
        }
        Ok(picked)
    }
}

fn select(columns: &str, table: &str, predicate: &str) -> Result<String> {
    ensure!(nesting::expression(predicate)?.alias.is_none(), "it must be one condition");
    Ok(format!("SELECT {columns} FROM {table} WHERE (\n{predicate}\n)"))
}

fn any_node(plan: &LogicalPlan, test: fn(&LogicalPlan) -> bool) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

fn reads_images(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::TableScan(scan) if [slice::IMAGE, slice::BACKGROUND].iter().any(|name| scan.projected_schema.has_column_with_unqualified_name(name)))
}

fn needs_this_process(node: &LogicalPlan) -> bool {
    match node {
        // Ballista's client answers queries on the catalogue itself.
        LogicalPlan::TableScan(scan) if scan.table_name.schema() == Some("information_schema") => false,
        LogicalPlan::TableScan(scan) => !source_as_provider(&scan.source).is_ok_and(|table| table.is::<LakeTable>()),
        other => matches!(other, LogicalPlan::RecursiveQuery(_)),
    }
}

fn has_changing_function(node: &LogicalPlan) -> bool {
    let changes = |expr: &Expr| {
        Ok(matches!(expr, Expr::ScalarFunction(call)
            if call.func.signature().volatility != Volatility::Immutable && !call.func.inner().is::<ModelCall>()))
    };
    node.expressions().iter().any(|expr| expr.exists(changes).unwrap_or(true))
}

/// DataFusion writes the file of a `COPY` itself, and would replace whatever is there.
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
