//! Takes a client's job for Ballista's scheduler, and ends it when the client goes, no executor comes, or
//! it keeps killing them. By itself, the scheduler would wait for ever.

use super::locations;
use crate::engine::guard;
use ballista_core::JobId;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status as JobState;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::task_status::Status as TaskState;
use ballista_core::serde::protobuf::{ExecuteQueryParams, FailedJob, GetJobStatusResult, JobStatus, KeyValuePair};
use ballista_core::version::insert_version_header;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::scheduler_server::SchedulerServer;
use ballista_scheduler::state::execution_stage::{ExecutionStage, TaskInfo};
use ballista_scheduler::state::task_manager::JobInfoCache;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tonic::{Request, Response, Status};

pub(super) type Scheduler = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;
type Statuses = BoxStream<'static, Result<GetJobStatusResult, Status>>;

/// The header in which a client says how long its job may be without executors.
pub(super) const PATIENCE_MS: &str = "framelake-patience-ms";
const TICK: Duration = Duration::from_millis(250);
/// One more than a label needs to set a segment aside.
const MAX_LOSSES: usize = guard::MAX_ATTEMPTS + 1;

/// Answers with one status: the job's last.
pub(super) async fn submit(
    (scheduler, cluster): (Scheduler, BallistaCluster),
    mut request: Request<ExecuteQueryParams>,
) -> Result<Response<Statuses>, Status> {
    // A physical plan could name any file for a shuffle to write or read.
    if !matches!(request.get_ref().query, Some(Query::LogicalPlan(_))) {
        return Err(Status::permission_denied("this scheduler takes only logical plans"));
    }
    let patience = request.metadata().get(PATIENCE_MS).and_then(|value| value.to_str().ok()?.parse().ok());
    let patience = Duration::from_millis(patience.unwrap_or(60_000));
    // Ballista tells a job's id only at its end, so it is found by its name.
    let (name, settings) = (uuid::Uuid::new_v4().simple().to_string(), &mut request.get_mut().settings);
    settings.retain(|setting| setting.key != BALLISTA_JOB_NAME);
    settings.push(KeyValuePair { key: BALLISTA_JOB_NAME.into(), value: Some(name.clone()) });

    let (client, verdict) = oneshot::channel();
    tokio::spawn(async move {
        match scheduler.execute_query_push(request).await {
            Ok(statuses) => attend(&scheduler, &name, statuses.into_inner(), client, patience).await,
            Err(refusal) => drop(client.send(failure(&name, refusal.message().into()))),
        }
    });
    let verdict = async move {
        let mut verdict = verdict.await.map_err(|_| Status::unavailable("the scheduler has lost the job"))?;
        if let Some(JobStatus { job_id, status: Some(JobState::Successful(job)), .. }) = &mut verdict.status {
            let mended = locations::drop_stale(cluster.job_state().as_ref(), job_id, job).await;
            mended.map_err(|error| Status::internal(error.to_string()))?;
        }
        Ok(verdict)
    };
    let mut response = Response::new(futures::stream::once(verdict).boxed());
    insert_version_header(response.metadata_mut());
    Ok(response)
}

async fn attend(
    scheduler: &Scheduler,
    name: &str,
    statuses: Statuses,
    mut client: oneshot::Sender<GetJobStatusResult>,
    patience: Duration,
) {
    let is_last = |result: &GetJobStatusResult| {
        let state = result.status.as_ref().and_then(|status| status.status.as_ref());
        matches!(state, Some(JobState::Successful(_) | JobState::Failed(_)))
    };
    let mut last = statuses.filter_map(|result| std::future::ready(result.ok().filter(is_last)));
    tokio::select! {
        verdict = last.next() => return verdict.map_or((), |verdict| drop(client.send(verdict))),
        () = client.closed() => tracing::info!("cancelling a job, since its client is gone"),
        cause = hopeless(scheduler, name, patience) => {
            tracing::warn!("cancelling a job: {cause}");
            drop(client.send(failure(name, cause)));
        }
    }
    tokio::select! {
        _ = last.next() => {}
        () = cancel(scheduler, name) => {}
    }
}

/// Returns once the job has had no executor for too long, or has been the death of too many.
async fn hopeless(scheduler: &Scheduler, name: &str, patience: Duration) -> String {
    let mut last_served = Instant::now();
    loop {
        if scheduler.is_ready() {
            last_served = Instant::now();
        } else if last_served.elapsed() >= patience {
            let waited = humantime::format_duration(patience);
            return format!("the scheduler has no executors. Gave up after {waited}, which --wait changes");
        }
        if let Some((_, job)) = find(scheduler, name).await
            && job.execution_graph.read().await.stages().values().any(has_lost_too_many)
        {
            return format!("{MAX_LOSSES} executors were lost over the same work, which may be what crashes them");
        }
        sleep(TICK).await;
    }
}

/// Ballista would hand such a task out for ever.
fn has_lost_too_many(stage: &ExecutionStage) -> bool {
    let ExecutionStage::Running(stage) = stage else { return false };
    let was_lost_running =
        |task: &&TaskInfo| task.end_exec_time == 0 && matches!(task.task_status, TaskState::Failed(_));
    let losses = stage.task_infos.iter().filter(was_lost_running).flat_map(|task| &task.global_input_partition_ids);
    // A stage that loses an input starts again and forgets its tasks, up to twice for one executor.
    losses.counts().into_values().any(|count| count >= MAX_LOSSES) || stage.stage_attempt_num >= 2 * MAX_LOSSES
}

/// None while the job is being planned, and after its end.
async fn find(scheduler: &Scheduler, name: &str) -> Option<(JobId, JobInfoCache)> {
    for (id, job) in scheduler.state.task_manager.get_running_job_cache().iter() {
        if job.execution_graph.read().await.job_name() == name {
            return Some((id.clone(), job.clone()));
        }
    }
    None
}

async fn cancel(scheduler: &Scheduler, name: &str) {
    loop {
        match find(scheduler, name).await {
            Some((id, _)) => return scheduler.cancel_job(id).await.unwrap_or_else(|error| tracing::warn!("{error}")),
            None => sleep(TICK).await,
        }
    }
}

/// As a failed job, so that the client does not send it again.
fn failure(name: &str, error: String) -> GetJobStatusResult {
    let status = Some(JobState::Failed(FailedJob { error, ..FailedJob::default() }));
    let status = JobStatus { job_id: name[..7].into(), status, ..JobStatus::default() };
    GetJobStatusResult { status: Some(status), flight_proxy: None }
}
