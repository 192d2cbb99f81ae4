//! A client's way to the scheduler, with a bounded wait for it.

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

/// An answer that takes this long will not come.
const ANSWER_TIME: Duration = Duration::from_secs(5);

pub struct Client {
    pub member: Member,
    /// The scheduler's.
    pub address: String,
    /// How long to wait for the scheduler, and how long a job may be without executors.
    pub patience: Duration,
}

#[async_trait]
impl Cluster for Client {
    fn session(&self) -> Result<SessionState> {
        self.member.credentials.endpoint(&self.address)?;
        let patience = [(gateway::PATIENCE_MS.into(), self.patience.as_millis().to_string())];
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
        reach(&self.member, &self.address, self.patience).await.map(drop)
    }
}

pub(super) async fn reach(member: &Member, address: &str, patience: Duration) -> Result<Channel> {
    let endpoint = member.credentials.endpoint(address)?;
    let (started, mut told) = (Instant::now(), false);
    loop {
        let answer = timeout(ANSWER_TIME, super::monitor::ask(&endpoint, "")).await;
        let obstacle = match answer.map(|answer| answer.map_err(|error| describe(&error))) {
            Ok(Ok(channel)) => return Ok(channel),
            // Waiting does not mend this one.
            Ok(Err(cause)) if cause.contains("certificate") => {
                bail!("the scheduler at {address} has other credentials than this process: {cause}")
            }
            Ok(Err(cause)) => format!("cannot reach a scheduler at {address}: {cause}"),
            Err(_) => format!("the scheduler at {address} does not answer"),
        };
        if started.elapsed() >= patience {
            bail!("{obstacle}. Gave up after {}, which --wait changes", humantime::format_duration(patience));
        }
        if !std::mem::replace(&mut told, true) {
            tracing::info!("waiting: {obstacle}");
        }
        sleep(Duration::from_millis(200)).await;
    }
}
