//! `framelake scheduler`, which runs the process that shares a cluster's work among its executors, until a signal stops
//! it.

use super::signals;
use crate::session::Session;
use anyhow::Result;
use std::net::IpAddr;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Scheduler {
    /// 0 takes any free port
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// How long an executor may be silent before it counts as lost
    #[arg(long, hide = true, env = "FRAMELAKE_EXECUTOR_TIMEOUT", default_value = "15s", value_parser = humantime::parse_duration)]
    executor_timeout: Duration,
}

impl Scheduler {
    pub async fn run(self, session: &Session) -> Result<()> {
        signals::cancel_on_signal(session)?;
        Ok(session.serve_scheduler((self.bind, self.port).into(), self.executor_timeout).await?)
    }
}
