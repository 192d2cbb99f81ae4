//! A Ballista executor, which polls the scheduler for tasks and serves their results on one port.
//!
//! A label's task is one segment, which is a file of consecutive frames of one video, or several small ones. To drain
//! is to finish the tasks in hand and take no more.

use super::monitor::{self, Metric};
use super::{MAX_MESSAGE_BYTES, Member, client, listen, results, server_state};
use crate::engine::Resources;
use crate::engine::pace::Pacer;
use anyhow::Result;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use std::net::{Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Channel;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

/// Serves until `stop` is cancelled, and then drains. Others reach the executor at `advertised`, or else at its own
/// address.
pub async fn serve(
    member: Member,
    scheduler: &str,
    address: SocketAddr,
    advertised: Option<String>,
    stop: &CancellationToken,
) -> Result<()> {
    let (incoming, address) = listen(address)?;
    let host = advertised.unwrap_or_else(|| address.ip().to_string());
    let identity = ExecutorProcessConfig {
        external_host: Some(if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host }),
        port: address.port(),
        grpc_port: 0,
        ..ExecutorProcessConfig::default()
    };
    let shuffle_folder = tempfile::tempdir()?;
    let (reporter, health) = tonic_health::server::health_reporter();
    let resources = member.resources.clone();
    let router = Routes::new(health)
        .into_axum_router()
        .merge(results::routes(shuffle_folder.path().to_string_lossy().into()))
        .route("/metrics", monitor::metrics(move || std::future::ready(executor_metrics(&resources))));
    let server = member.credentials.server()?;
    let worker = Worker { member, identity: Arc::new(identity), folder: shuffle_folder.path(), reporter };
    worker.set_ready(false).await;

    tracing::info!("executor listening on {address}");
    let work = async {
        while !stop.is_cancelled() {
            tokio::select! {
                channel = client::wait_for_scheduler(&worker.member, scheduler, Duration::MAX) => {
                    let channel = channel?;
                    tracing::info!("working for {scheduler}");
                    worker.work_for(channel, stop).await?;
                }
                () = stop.cancelled() => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        served = server.serve_with_incoming(Routes::from(router), incoming) => Ok(served?),
        worked = work => worked,
    }
}

/// The part of an executor that outlives each connection to the scheduler.
struct Worker<'a> {
    member: Member,
    identity: Arc<ExecutorProcessConfig>,
    /// The folder for shuffle files and results.
    folder: &'a Path,
    reporter: HealthReporter,
}

impl Worker<'_> {
    async fn set_ready(&self, ready: bool) {
        let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.reporter.set_service_status(monitor::READY, status).await;
    }

    /// Makes a Ballista executor with a new id.
    fn new_executor(&self) -> Result<Executor> {
        let member = self.member.clone();
        let pacer = &self.member.resources.pacer;
        let state = server_state(&member.resources, member.config())?;
        let runtime = state.runtime_env().clone();
        Ok(Executor::with_default_execution_engine(
            structure_executor_metadata(&self.identity, pacer.min_segments() as u32),
            &self.folder.to_string_lossy(),
            Arc::new(move |_| Ok(runtime.clone())),
            Arc::new(move || member.config()),
            Arc::new(BallistaFunctionRegistry::from(&state)),
            Arc::new(LoggingMetricsCollector::default()),
            pacer.max_segments(),
        ))
    }

    /// Works until `stop`, or until one request for work fails, and then finishes what it has in hand.
    ///
    /// Ballista never repeats a failed request, so the tasks that it reported or brought would be
    /// awaited for ever. Leaving, and coming back under a new id, has them scheduled again.
    async fn work_for(&self, channel: Channel, stop: &CancellationToken) -> Result<()> {
        let pacer = &self.member.resources.pacer;
        let mut scheduler = SchedulerGrpcClient::new(channel)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let executor = Arc::new(self.new_executor()?);
        let codec = self.member.codec();
        let stopped_notice =
            ExecutorStoppedParams { executor_id: executor.metadata.id.clone(), reason: "it drained".into() };
        let codec = BallistaCodec::<LogicalPlanNode, PhysicalPlanNode>::new(codec.clone(), codec);
        let slots = Arc::new(Semaphore::new(pacer.max_segments()));
        let health = ExecutorHealth::new();
        let mut withheld =
            slots.clone().try_acquire_many_owned((pacer.max_segments() - pacer.min_segments()) as u32)?;
        health.mark_heartbeat_ok();
        let polling = poll_loop(scheduler.clone(), executor, codec, None, Some(slots.clone()), health.clone());

        // `failure` is polled right after `polling`, which pauses after a failed request, so none is missed.
        let failure = std::future::poll_fn(|_| if health.is_ready() { Poll::Pending } else { Poll::Ready(()) });
        let drain = async {
            self.set_ready(true).await;
            tokio::select! {
                () = failure => tracing::warn!("lost the scheduler: finishing the segments in hand"),
                () = stop.cancelled() => tracing::info!("draining: finishing the segments in hand. Another signal stops at once"),
                closed = withhold_spare_slots(pacer, &slots, &mut withheld) => closed?,
            }
            self.set_ready(false).await;
            // The semaphore is fair, so each slot that comes free goes here, and no more work is asked for.
            drop(slots.acquire_many((pacer.max_segments() - withheld.num_permits()) as u32).await?);
            anyhow::Ok(())
        };
        tokio::select! {
            biased;
            polled = polling => polled?,
            drained = drain => drained?,
        }
        // If the notice is lost, the scheduler still drops the executor at its timeout.
        let _ = tokio::time::timeout(Duration::from_secs(2), scheduler.executor_stopped(stopped_notice)).await;
        self.folder.read_dir()?.try_for_each(|job| std::fs::remove_dir_all(job?.path()))?;
        Ok(())
    }
}

/// Withholds the task slots that the executor has no use for, so that it asks for no more tasks than it needs.
///
/// Only the slot of a task that has just ended is taken back. Any other may have been promised
/// to the scheduler, and while Ballista waits for one it sends no sign of life.
async fn withhold_spare_slots(
    pacer: &Pacer,
    slots: &Arc<Semaphore>,
    withheld: &mut OwnedSemaphorePermit,
) -> Result<()> {
    let mut changes = pacer.subscribe();
    let mut finished_before = changes.borrow().finished;
    loop {
        changes.changed().await?;
        let (spare, finished) = {
            let now = changes.borrow_and_update();
            (pacer.max_segments() - pacer.wanted_tasks(&now), now.finished)
        };
        drop(withheld.split(withheld.num_permits().saturating_sub(spare)));
        let due = (spare - withheld.num_permits()).min(finished - finished_before);
        withheld.merge(slots.clone().acquire_many_owned(due as u32).await?);
        finished_before = finished;
    }
}

fn executor_metrics(Resources { totals, .. }: &Resources) -> Vec<Metric> {
    vec![
        ("segments_total", "Segments that this executor has labelled.", totals.segments.load(Relaxed)),
        ("frames_total", "Their frames that got a value.", totals.frames.load(Relaxed)),
        ("failed_frames_total", "Their frames that failed.", totals.failed_frames.load(Relaxed)),
    ]
}
