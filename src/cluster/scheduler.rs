//! The Ballista scheduler's server. The scheduler keeps no durable state: all that a job finishes is in the lake.

use super::gateway::{self, Scheduler};
use super::monitor::{self, Metric};
use super::{MAX_MESSAGE_BYTES, Member, listen, server_state, server_streaming_route};
use anyhow::{Result, ensure};
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;

/// The shortest executor timeout that is accepted. A busy executor reports only every 5 seconds, so a shorter timeout
/// than this would lose live ones.
const MIN_EXECUTOR_TIMEOUT: Duration = Duration::from_secs(8);
/// Ballista's own wait for executors is made endless, since each client says how long its job may wait.
const NO_EXECUTORS_GRACE_S: u64 = 365 * 24 * 3600;
const SERVICE: &str = "/ballista.protobuf.SchedulerGrpc";
/// The calls that go straight to Ballista. Its others are not served.
const FORWARDED_CALLS: [&str; 3] = ["PollWork", "ExecutorStopped", "GetJobMetrics"];

/// Serves until `stop` is cancelled. An executor that is silent for `executor_timeout` counts as lost.
pub async fn serve(
    member: Member,
    address: SocketAddr,
    executor_timeout: Duration,
    stop: &CancellationToken,
) -> Result<()> {
    ensure!(
        executor_timeout >= MIN_EXECUTOR_TIMEOUT,
        "the executor timeout must be at least {MIN_EXECUTOR_TIMEOUT:?}, since a busy executor reports only every 5s"
    );
    let (incoming, address) = listen(address)?;
    let codec = member.codec();
    let server = member.credentials.server()?;
    let resources = member.resources.clone();
    let config = SchedulerConfig {
        bind_port: address.port(),
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: executor_timeout.as_secs(),
        expire_dead_executor_interval_seconds: 1,
        // An executor says that it stops only once it has drained.
        executor_termination_grace_period: 0,
        no_executors_grace_period_seconds: NO_EXECUTORS_GRACE_S,
        use_tls: true,
        override_logical_codec: Some(codec.clone()),
        override_physical_codec: Some(codec),
        override_session_builder: Some(Arc::new(move |config| server_state(&resources, config))),
        override_config_producer: Some(Arc::new(move || member.config())),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler: Scheduler = create_scheduler(cluster.clone(), Arc::new(config)).await?;

    let (reporter, health) = tonic_health::server::health_reporter();
    // Executors can only find a scheduler that is ready without them.
    reporter.set_service_status(monitor::READY, ServingStatus::Serving).await;
    let service = SchedulerGrpcServer::new(scheduler.clone())
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let mut router = Routes::new(health).into_axum_router();
    for call in FORWARDED_CALLS {
        router = router.route_service(&format!("{SERVICE}/{call}"), service.clone());
    }
    let router = router
        .route(
            &format!("{SERVICE}/ExecuteQueryPush"),
            server_streaming_route((scheduler.clone(), cluster), gateway::submit),
        )
        .route("/metrics", monitor::metrics(move || scheduler_metrics(scheduler.clone())));
    tracing::info!("scheduler listening on {address}");
    tokio::select! {
        served = server.serve_with_incoming(Routes::from(router), incoming) => Ok(served?),
        () = stop.cancelled() => Ok(()),
    }
}

async fn scheduler_metrics(scheduler: Scheduler) -> Vec<Metric> {
    let jobs = scheduler.state.task_manager.get_running_job_cache();
    let mut waiting = 0;
    let mut running = 0;
    for job in jobs.values() {
        let graph = job.execution_graph.read().await;
        waiting += graph.available_tasks() as u64;
        running += graph.running_tasks().len() as u64;
    }
    let executors = scheduler.state.executor_manager.get_executors_state().await.map_or(0, |all| all.len());
    vec![
        ("executors", "Executors that the scheduler hears from.", executors as u64),
        ("jobs", "Labels and queries in progress.", jobs.len() as u64),
        ("pending_segments", "Segments of labels, and tasks of queries, that wait or run.", waiting + running),
        ("running_segments", "Those of them that an executor has.", running),
    ]
}
