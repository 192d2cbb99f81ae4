//! Connects to a scheduler, with a bounded wait for it and for its executors.

use super::{EXECUTORS, Member};
use crate::functions::failure::describe;
use anyhow::{Result, bail};
use ballista_core::extension::SessionStateExt;
use datafusion::execution::{SessionState, SessionStateBuilder};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

/// With time to start and to report, a command gives up within a minute.
const PATIENCE: Duration = Duration::from_secs(50);

/// A session whose queries run on the cluster.
pub async fn connect(member: &Member, address: &str) -> Result<SessionState> {
    reach(member, address, EXECUTORS).await?;
    let state = SessionStateBuilder::new().with_default_features().with_config(member.config()).build();
    // Ballista's shorter ways to connect all assume plain HTTP.
    Ok(state.upgrade_for_ballista(format!("https://{address}"))?)
}

/// Waits until the scheduler says that `service` is ready. The empty name is the scheduler itself.
pub(super) async fn reach(member: &Member, address: &str, service: &str) -> Result<Channel> {
    let endpoint = member.credentials.endpoint(address)?;
    let attempt = async || -> Result<Option<Channel>> {
        let channel = endpoint.connect().await?;
        let answer = HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await?;
        Ok((answer.get_ref().status() == ServingStatus::Serving).then_some(channel))
    };
    let (deadline, mut obstacle, mut told) =
        (Instant::now() + PATIENCE, format!("the scheduler at {address} does not answer"), false);
    while let Ok(outcome) = timeout_at(deadline, attempt()).await
        && Instant::now() < deadline
    {
        obstacle = match outcome.map_err(|error| describe(&error)) {
            Ok(Some(channel)) => return Ok(channel),
            Ok(None) => format!("the scheduler at {address} has no executors"),
            // Waiting does not mend this one.
            Err(cause) if cause.contains("certificate") => {
                bail!("the scheduler at {address} has other credentials than this process: {cause}")
            }
            Err(cause) => format!("cannot reach a scheduler at {address}: {cause}"),
        };
        if !std::mem::replace(&mut told, true) {
            tracing::info!("waiting: {obstacle}");
        }
        sleep(Duration::from_millis(200)).await;
    }
    bail!("{obstacle}. Gave up after {} seconds", PATIENCE.as_secs())
}
