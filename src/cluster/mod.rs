//! Ballista's scheduler, executor and client, with pull scheduling and mutual TLS on every port.
//!
//! Ballista's own entry points take no TLS settings, and push scheduling opens a port that cannot
//! have any, so the servers are put together here.

pub mod client;
mod codec;
mod credentials;
pub mod executor;
mod gateway;
mod locations;
pub mod monitor;
mod repairs;
mod results;
mod round_trip;
pub mod scheduler;

pub use credentials::Credentials;

use crate::engine::{self, Resources};
use crate::functions;
use anyhow::{Context, Result};
use axum::routing::{MethodRouter, post};
use ballista::prelude::SessionConfigExt;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use framelake_lake::Store;
use std::net::SocketAddr;
use std::sync::Arc;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// What a process needs to take part in a cluster.
#[derive(Clone)]
pub struct Member {
    pub resources: Arc<Resources>,
    pub store: Arc<Store>,
    pub credentials: Credentials,
}

impl Member {
    fn codec(&self) -> Arc<codec::Codec> {
        Arc::new(codec::Codec::new(self.resources.clone(), self.store.clone()))
    }

    /// The session settings that clients, the scheduler and executors share.
    fn config(&self) -> SessionConfig {
        let credentials = self.credentials.clone();
        engine::configure(SessionConfig::new_with_ballista())
            .with_ballista_logical_extension_codec(self.codec())
            .with_ballista_physical_extension_codec(self.codec())
            .with_ballista_use_tls(true)
            .with_ballista_override_create_grpc_client_endpoint(Arc::new(move |endpoint| {
                Ok(credentials.with_tls(endpoint)?)
            }))
            .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES)
            // With one partition a task, a lost executor costs little work, and a slow partition holds up no others.
            .set_usize("ballista.scheduler.max_partitions_per_task", 1)
            // The adaptive planner replaces the session's rules, and with them our repairs.
            .with_ballista_adaptive_query_planner(false)
    }
}

/// A server's session, which has no object store at all, so a query can neither read the server's
/// files nor write anywhere: only our own plan node reaches the lake.
fn server_state(resources: &Resources, config: SessionConfig) -> datafusion::error::Result<SessionState> {
    let codec = config.ballista_physical_extension_codec();
    let mut state = ballista_core::utils::default_session_builder(config)?;
    functions::register_all(&mut state, None)?;
    let check = round_trip::CheckPhysical { codec, context: state.task_ctx() };
    let mut builder = engine::rules::install(SessionStateBuilder::new_from_existing(state));
    // Below a sort-merge join, `ProjectionPushdown` drops columns and leaves the join's condition to read others.
    let physical = builder.physical_optimizers().iter_mut();
    physical.for_each(|optimizer| optimizer.rules.retain(|rule| rule.name() != "ProjectionPushdown"));
    let state = builder
        .with_runtime_env(resources.memory.runtime()?)
        .with_physical_optimizer_rule(Arc::new(repairs::REPAIRS))
        .with_physical_optimizer_rule(Arc::new(check))
        .build();
    state.runtime_env().deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    Ok(state)
}

/// Binds a port, and returns the address that was bound, which differs for port 0.
fn listen(address: SocketAddr) -> Result<(TcpIncoming, SocketAddr)> {
    let incoming =
        TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?.with_nodelay(Some(true));
    let address = incoming.local_addr()?;
    Ok((incoming, address))
}

/// Serves `handler` as a gRPC call with one request and a stream of answers.
fn server_streaming_route<State, In, Out, Answers, Call>(
    state: State,
    handler: impl Fn(State, Request<In>) -> Call + Copy + Send + Sync + 'static,
) -> MethodRouter
where
    State: Clone + Send + Sync + 'static,
    In: prost::Message + Default + 'static,
    Out: prost::Message + 'static,
    Answers: futures::Stream<Item = Result<Out, Status>> + Send + 'static,
    Call: Future<Output = Result<Response<Answers>, Status>> + Send + 'static,
{
    post(move |request: axum::extract::Request| async move {
        let service = tower::service_fn(move |request| handler(state.clone(), request));
        tonic::server::Grpc::new(tonic_prost::ProstCodec::<Out, In>::default())
            .apply_max_message_size_config(Some(MAX_MESSAGE_BYTES), Some(MAX_MESSAGE_BYTES))
            .server_streaming(service, request)
            .await
    })
}
