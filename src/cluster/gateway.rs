//! Submits a client's job to Ballista's scheduler, and cancels the job when the client goes, no executor comes, or the
//! job keeps killing executors. By itself, the scheduler would wait for ever.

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
type StatusStream = BoxStream<'static, Result<GetJobStatusResult, Status>>;

/// The header in which a client says how long its job may be without executors.
pub(super) const WAIT_MS_HEADER: &str = "framelake-patience-ms";
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The number of executors lost over one task at which its job is cancelled. A label's crash guard gives up on the task
/// one attempt sooner, which lets the rest of the label finish.
const MAX_EXECUTOR_LOSSES: usize = guard::MAX_ATTEMPTS + 1;

/// Handles the gRPC call that submits a job, and answers with one status: the job's last.
pub(super) async fn submit(
    (scheduler, cluster): (Scheduler, BallistaCluster),
    mut request: Request<ExecuteQueryParams>,
) -> Result<Response<StatusStream>, Status> {
    // A physical plan could name any file for a shuffle to write or read.
    if !matches!(request.get_ref().query, Some(Query::LogicalPlan(_))) {
        return Err(Status::permission_denied("this scheduler takes only logical plans"));
    }
    let max_wait = request.metadata().get(WAIT_MS_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
    let max_wait = Duration::from_millis(max_wait.unwrap_or(60_000));
    // Ballista tells a job's id only at its end, so it is found by its name.
    let name = uuid::Uuid::new_v4().simple().to_string();
    let settings = &mut request.get_mut().settings;
    settings.retain(|setting| setting.key != BALLISTA_JOB_NAME);
    settings.push(KeyValuePair { key: BALLISTA_JOB_NAME.into(), value: Some(name.clone()) });

    let (client, final_status) = oneshot::channel();
    tokio::spawn(async move {
        match scheduler.execute_query_push(request).await {
            Ok(statuses) => supervise(&scheduler, &name, statuses.into_inner(), client, max_wait).await,
            Err(refusal) => drop(client.send(failed_status(&name, refusal.message().into()))),
        }
    });
    let final_status = async move {
        let mut final_status = final_status.await.map_err(|_| Status::unavailable("the scheduler has lost the job"))?;
        if let Some(JobStatus { job_id, status: Some(JobState::Successful(job)), .. }) = &mut final_status.status {
            let fixed = locations::drop_stale(cluster.job_state().as_ref(), job_id, job).await;
            fixed.map_err(|error| Status::internal(error.to_string()))?;
        }
        Ok(final_status)
    };
    let mut response = Response::new(futures::stream::once(final_status).boxed());
    insert_version_header(response.metadata_mut());
    Ok(response)
}

/// Sends the job's final status to the client, or cancels the job if the client goes or the job is stuck.
async fn supervise(
    scheduler: &Scheduler,
    name: &str,
    statuses: StatusStream,
    mut client: oneshot::Sender<GetJobStatusResult>,
    max_wait: Duration,
) {
    let is_last = |result: &GetJobStatusResult| {
        let state = result.status.as_ref().and_then(|status| status.status.as_ref());
        matches!(state, Some(JobState::Successful(_) | JobState::Failed(_)))
    };
    let mut last = statuses.filter_map(|result| std::future::ready(result.ok().filter(is_last)));
    tokio::select! {
        final_status = last.next() => return final_status.map_or((), |final_status| drop(client.send(final_status))),
        () = client.closed() => tracing::info!("cancelling a job, since its client is gone"),
        cause = wait_until_stuck(scheduler, name, max_wait) => {
            tracing::warn!("cancelling a job: {cause}");
            drop(client.send(failed_status(name, cause)));
        }
    }
    tokio::select! {
        _ = last.next() => {}
        () = cancel(scheduler, name) => {}
    }
}

/// Returns the reason, once the job has had no executor for `max_wait` or has lost too many.
async fn wait_until_stuck(scheduler: &Scheduler, name: &str, max_wait: Duration) -> String {
    let mut last_served = Instant::now();
    loop {
        if scheduler.is_ready() {
            last_served = Instant::now();
        } else if last_served.elapsed() >= max_wait {
            let waited = humantime::format_duration(max_wait);
            return format!("the scheduler has no executors. Gave up after {waited}, which --wait changes");
        }
        if let Some((_, job)) = find_job(scheduler, name).await
            && job.execution_graph.read().await.stages().values().any(has_lost_too_many)
        {
            return format!(
                "{MAX_EXECUTOR_LOSSES} executors were lost over the same work, which may be what crashes them"
            );
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Whether a task of the stage has lost too many executors. Ballista would hand such a task out for ever.
fn has_lost_too_many(stage: &ExecutionStage) -> bool {
    let ExecutionStage::Running(stage) = stage else { return false };
    let was_lost_running =
        |task: &&TaskInfo| task.end_exec_time == 0 && matches!(task.task_status, TaskState::Failed(_));
    let losses = stage.task_infos.iter().filter(was_lost_running).flat_map(|task| &task.global_input_partition_ids);
    // A stage that loses an input starts again and forgets its tasks, up to twice for one executor.
    losses.counts().into_values().any(|count| count >= MAX_EXECUTOR_LOSSES)
        || stage.stage_attempt_num >= 2 * MAX_EXECUTOR_LOSSES
}

/// The running job with this name. There is none while the job is being planned, or after its end.
async fn find_job(scheduler: &Scheduler, name: &str) -> Option<(JobId, JobInfoCache)> {
    for (id, job) in scheduler.state.task_manager.get_running_job_cache().iter() {
        if job.execution_graph.read().await.job_name() == name {
            return Some((id.clone(), job.clone()));
        }
    }
    None
}

/// Cancels the job, waiting first for it to be planned.
async fn cancel(scheduler: &Scheduler, name: &str) {
    loop {
        match find_job(scheduler, name).await {
            Some((id, _)) => return scheduler.cancel_job(id).await.unwrap_or_else(|error| tracing::warn!("{error}")),
            None => sleep(POLL_INTERVAL).await,
        }
    }
}

/// An error in the form of a failed job, which the client does not resubmit.
fn failed_status(name: &str, error: String) -> GetJobStatusResult {
    let status = Some(JobState::Failed(FailedJob { error, ..FailedJob::default() }));
    let status = JobStatus { job_id: name[..7].into(), status, ..JobStatus::default() };
    GetJobStatusResult { status: Some(status), flight_proxy: None }
}
