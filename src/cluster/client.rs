//! The client's side of a cluster: a session that submits to the scheduler, and a wait with a timeout for it to answer.

use super::{Member, gateway, round_trip};
use crate::engine::{Cluster, rules};
use anyhow::{Result, bail};
use async_trait::async_trait;
use ballista::prelude::SessionConfigExt;
use ballista_core::extension::SessionStateExt;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use framelake_analysis::messages::describe;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Channel;

/// How long one health check waits for the scheduler's answer.
const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends the engine's queries and labels to one scheduler.
pub struct Client {
    pub member: Member,
    /// The scheduler's address, as `HOST:PORT`.
    pub address: String,
    /// How long to wait for the scheduler, and how long a job may be without executors.
    pub patience: Duration,
}

#[async_trait]
impl Cluster for Client {
    fn session(&self) -> Result<SessionState> {
        self.member.credentials.endpoint(&self.address)?;
        let patience = [(gateway::WAIT_MS_HEADER.into(), self.patience.as_millis().to_string())];
        let config = self.member.config().with_ballista_grpc_metadata(patience.into());
        let state = SessionStateBuilder::new().with_default_features().with_config(config).build();
        // Ballista's shorter ways to connect all assume plain HTTP.
        let state = state.upgrade_for_ballista(format!("https://{}", self.address))?;
        Ok(rules::install(SessionStateBuilder::new_from_existing(state)).build())
    }

    fn check(&self, plan: &LogicalPlan, state: &SessionState) -> Result<()> {
        Ok(round_trip::check_logical(plan, &self.member.codec(), &state.task_ctx())?)
    }

    async fn reach(&self) -> Result<()> {
        wait_for_scheduler(&self.member, &self.address, self.patience).await.map(drop)
    }
}

/// Retries a health check until the scheduler answers or `patience` has passed.
pub(super) async fn wait_for_scheduler(member: &Member, address: &str, patience: Duration) -> Result<Channel> {
    let endpoint = member.credentials.endpoint(address)?;
    let started = Instant::now();
    let mut has_logged = false;
    loop {
        let answer = timeout(HEALTH_CHECK_TIMEOUT, super::monitor::check_health(&endpoint, "")).await;
        let obstacle = match answer.map(|answer| answer.map_err(|error| describe(&error))) {
            Ok(Ok(channel)) => return Ok(channel),
            // A retry cannot fix a wrong certificate.
            Ok(Err(cause)) if cause.contains("certificate") => {
                bail!("the scheduler at {address} has other credentials than this process: {cause}")
            }
            Ok(Err(cause)) => format!("cannot reach a scheduler at {address}: {cause}"),
            Err(_) => format!("the scheduler at {address} does not answer"),
        };
        if started.elapsed() >= patience {
            bail!("{obstacle}. Gave up after {}, which --wait changes", humantime::format_duration(patience));
        }
        if !std::mem::replace(&mut has_logged, true) {
            tracing::info!("waiting: {obstacle}");
        }
        sleep(Duration::from_millis(200)).await;
    }
}
