//! Runs a plan on a cluster, and sends it again when the cluster, and not the plan, has failed.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt};

/// How often one job may be sent.
const SUBMISSIONS: usize = 6;

#[async_trait]
pub trait Cluster: Send + Sync {
    /// A session whose planner submits to Ballista.
    fn session(&self) -> Result<SessionState>;

    /// Refuses a plan that would not arrive as it is.
    fn check(&self, plan: &LogicalPlan, state: &SessionState) -> Result<()>;

    /// Waits a bounded time for the scheduler to answer.
    async fn reach(&self) -> Result<()>;
}

/// Runs `frame` until `take` has what it wants of the result. A result waits on the executors that
/// made it, so a job can succeed and still be lost.
pub(super) async fn persist<T, Taking: Future<Output = Result<T, DataFusionError>>>(
    cluster: &dyn Cluster,
    frame: DataFrame,
    take: impl Fn(SendableRecordBatchStream) -> Taking,
) -> Result<T> {
    let mut submission = 1;
    loop {
        cluster.reach().await?;
        match take(frame.clone().execute_stream().await?).await {
            Ok(taken) => return Ok(taken),
            // Ballista marks the scheduler's own verdict by its wording alone.
            Err(error) if error.find_root().message().starts_with("Job ") => {
                bail!("{}", cause(&error.find_root().message()))
            }
            Err(error) if submission == SUBMISSIONS => {
                return Err(error).context(format!("the scheduler or an executor was lost {SUBMISSIONS} times"));
            }
            Err(error) => tracing::warn!("sending the job again, since the scheduler or an executor was lost: {error}"),
        }
        submission += 1;
    }
}

/// Ballista wraps a task's error in its debugging form, once or twice.
fn cause(verdict: &str) -> String {
    let plain = verdict.replace("\\\\", "\\").replace("\\\"", "\"").replace("\\'", "'");
    if let Some((_, refusal)) = plain.split_once("Error during planning: ") {
        return refusal.trim().into();
    }
    let start = ["error: \"", "Execution(\"", "External(\""]
        .iter()
        .filter_map(|lead| Some(plain.rfind(lead)? + lead.len()))
        .max();
    let inner = start.map(|start| plain[start..].trim_end().trim_end_matches('"').trim_end_matches([')', '}', ' ']));
    inner.and_then(|inner| inner.strip_suffix('"')).unwrap_or(verdict.trim()).into()
}

/// Waits for the first rows. Once those are out, a query cannot start again.
pub(super) async fn started(batches: SendableRecordBatchStream) -> Result<SendableRecordBatchStream, DataFusionError> {
    let (schema, mut batches) = (batches.schema(), batches.fuse());
    let first = batches.try_next().await?;
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::iter(first.map(Ok)).chain(batches))))
}
