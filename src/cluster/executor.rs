//! An executor. It asks the scheduler for tasks, and serves their results on one port.

use super::{MAX_MESSAGE_BYTES, Member, client, listen, server_state, stop_signal};
use crate::engine::work::units_in_flight;
use anyhow::Result;
use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// Serves until it is told to stop. Others reach it at `advertised`, or else at its own address.
pub async fn serve(member: Member, scheduler: &str, address: SocketAddr, advertised: Option<String>) -> Result<()> {
    let (incoming, address) = listen(address)?;
    let (codec, mut server) = (member.codec(), member.credentials.server()?);
    let channel = client::reach(&member, scheduler, "").await?;
    let mut scheduler_client = SchedulerGrpcClient::new(channel)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);

    let host = advertised
        .unwrap_or_else(|| if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() });
    let identity = ExecutorProcessConfig {
        external_host: Some(host),
        port: address.port(),
        grpc_port: 0,
        ..ExecutorProcessConfig::default()
    };
    let registration = structure_executor_metadata(&Arc::new(identity), units_in_flight() as u32);
    let farewell = ExecutorStoppedParams { executor_id: registration.id.clone(), reason: "it was told to stop".into() };

    let shuffle_folder = tempfile::tempdir()?;
    let work_dir = shuffle_folder.path().to_string_lossy().into_owned();
    let state = server_state(member.config())?;
    let runtime = state.runtime_env().clone();
    let executor = Executor::with_default_execution_engine(
        registration,
        &work_dir,
        Arc::new(move |_| Ok(runtime.clone())),
        Arc::new(move || member.config()),
        Arc::new(BallistaFunctionRegistry::from(&state)),
        Arc::new(LoggingMetricsCollector::default()),
        units_in_flight(),
    );
    let codec = BallistaCodec::<LogicalPlanNode, PhysicalPlanNode>::new(codec.clone(), codec);
    let results = FlightServiceServer::new(BallistaFlightService::new(work_dir))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);

    tracing::info!("executor listening on {address}, working for {scheduler}");
    tokio::select! {
        served = server.add_service(results).serve_with_incoming(incoming) => served?,
        polled = poll_loop(scheduler_client.clone(), Arc::new(executor), codec, None, None, ExecutorHealth::new()) => polled?,
        stopped = stop_signal() => stopped?,
    }
    // Unheard, the scheduler still notices when the executor's time runs out.
    let _ = tokio::time::timeout(Duration::from_secs(2), scheduler_client.executor_stopped(farewell)).await;
    Ok(())
}
