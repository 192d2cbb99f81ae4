//! Runs a plan on a Ballista cluster, and resubmits it when the cluster, and not the plan, has failed.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt};

/// The most times that one job is submitted.
const MAX_SUBMISSIONS: usize = 6;

/// What the engine needs of a cluster's client.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// A session whose planner submits to Ballista.
    fn session(&self) -> Result<SessionState>;

    /// Refuses a plan that serialisation would change.
    fn check(&self, plan: &LogicalPlan, state: &SessionState) -> Result<()>;

    /// Waits a bounded time for the scheduler to answer.
    async fn reach(&self) -> Result<()>;
}

/// Submits `frame` until `consume` succeeds on its result. A result stays on the executors that made it, so a job can
/// succeed and still be lost.
pub(super) async fn run_with_resubmit<T, Consuming: Future<Output = Result<T, DataFusionError>>>(
    cluster: &dyn Cluster,
    frame: DataFrame,
    consume: impl Fn(SendableRecordBatchStream) -> Consuming,
) -> Result<T> {
    let mut submission = 1;
    loop {
        cluster.reach().await?;
        match consume(frame.clone().execute_stream().await?).await {
            Ok(result) => return Ok(result),
            // Only the wording tells a job that the scheduler has failed from a lost connection.
            Err(error) if error.find_root().message().starts_with("Job ") => {
                bail!("{}", root_cause(&error.find_root().message()))
            }
            Err(error) if submission == MAX_SUBMISSIONS => {
                return Err(error).context(format!("the scheduler or an executor was lost {MAX_SUBMISSIONS} times"));
            }
            Err(error) => tracing::warn!("sending the job again, since the scheduler or an executor was lost: {error}"),
        }
        submission += 1;
    }
}

/// Extracts a task's own message from a job's error. Ballista wraps the message in its debugging form, once or twice.
fn root_cause(job_error: &str) -> String {
    let plain = job_error.replace("\\\\", "\\").replace("\\\"", "\"").replace("\\'", "'");
    if let Some((_, refusal)) = plain.split_once("Error during planning: ") {
        return refusal.trim().into();
    }
    let start = ["error: \"", "Execution(\"", "External(\""]
        .iter()
        .filter_map(|lead| Some(plain.rfind(lead)? + lead.len()))
        .max();
    let inner = start.map(|start| plain[start..].trim_end().trim_end_matches('"').trim_end_matches([')', '}', ' ']));
    inner.and_then(|inner| inner.strip_suffix('"')).unwrap_or(job_error.trim()).into()
}

/// Waits for the first rows, and returns the whole stream. Once rows are out, a query cannot be resubmitted.
pub(super) async fn await_first_batch(
    batches: SendableRecordBatchStream,
) -> Result<SendableRecordBatchStream, DataFusionError> {
    let schema = batches.schema();
    let mut batches = batches.fuse();
    let first = batches.try_next().await?;
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::iter(first.map(Ok)).chain(batches))))
}
