//! What a server tells those who watch it: gRPC health checks, and Prometheus metrics.

use super::Credentials;
use anyhow::{Context, Result, ensure};
use axum::routing::{MethodRouter, get};
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

/// The health service that says whether a server can take work. The empty name says that it is alive.
pub(super) const READY: &str = "framelake.Ready";

/// Fails unless the server at `address` is alive, or with `ready`, able to take work.
pub async fn probe(credentials: &Credentials, address: &str, ready: bool) -> Result<()> {
    let endpoint = credentials.endpoint(address)?;
    let answer = check_health(&endpoint, if ready { READY } else { "" }).await;
    answer
        .map(drop)
        .with_context(|| format!("the server at {address} is not {}", if ready { "ready" } else { "alive" }))
}

/// Connects, and returns the channel if the health service of this name is serving.
pub(super) async fn check_health(endpoint: &Endpoint, service: &str) -> Result<Channel> {
    let channel = endpoint.connect().await?;
    let answer = HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await?;
    ensure!(answer.get_ref().status() == ServingStatus::Serving, "it has no scheduler, or is about to stop");
    Ok(channel)
}

/// One metric's name, help text and value. The name gets the prefix `framelake_`, and a counter's ends in `_total`.
pub(super) type Metric = (&'static str, &'static str, u64);

/// A route that serves what `measure` gives, in Prometheus's text format.
pub(super) fn metrics<F>(measure: impl Fn() -> F + Clone + Send + Sync + 'static) -> MethodRouter
where
    F: Future<Output = Vec<Metric>> + Send + 'static,
{
    let lines = |(name, meaning, value): Metric| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP framelake_{name} {meaning}\n# TYPE framelake_{name} {kind}\nframelake_{name} {value}\n")
    };
    get(move || async move { measure().await.into_iter().map(lines).collect::<String>() })
}
