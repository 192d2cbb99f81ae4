//! The scheduler. It holds no truth: all that a job finishes is in the lake.

use super::{EXECUTORS, MAX_MESSAGE_BYTES, Member, listen, server_state, stop_signal};
use anyhow::Result;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tonic_health::ServingStatus;

/// A busy executor reports only every 5 seconds, so this must be well above that.
const EXECUTOR_TIMEOUT_S: u64 = 20;
/// With the timeout above, a job that has lost every executor fails within a minute.
const NO_EXECUTORS_GRACE_S: u64 = 30;

/// Serves until it is told to stop.
pub async fn serve(member: Member, address: SocketAddr) -> Result<()> {
    let (incoming, address) = listen(address)?;
    let (codec, mut server) = (member.codec(), member.credentials.server()?);
    let config = SchedulerConfig {
        bind_port: address.port(),
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: EXECUTOR_TIMEOUT_S,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: NO_EXECUTORS_GRACE_S,
        use_tls: true,
        override_logical_codec: Some(codec.clone()),
        override_physical_codec: Some(codec),
        override_session_builder: Some(Arc::new(server_state)),
        override_config_producer: Some(Arc::new(move || member.config())),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;

    let (reporter, health) = tonic_health::server::health_reporter();
    let report_executors = async {
        loop {
            reporter
                .set_service_status(
                    EXECUTORS,
                    if scheduler.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing },
                )
                .await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let service = SchedulerGrpcServer::new(scheduler.clone())
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    tracing::info!("scheduler listening on {address}");
    tokio::select! {
        served = server.add_service(service).add_service(health).serve_with_incoming(incoming) => Ok(served?),
        stopped = stop_signal() => stopped,
        never = report_executors => never,
    }
}
