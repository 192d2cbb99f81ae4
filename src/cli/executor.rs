//! `framelake executor`, which runs a worker of a cluster until a signal stops it.

use super::signals;
use crate::session::Session;
use anyhow::Result;
use std::net::IpAddr;

#[derive(clap::Args)]
pub struct Executor {
    /// The scheduler to work for
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    scheduler: String,
    /// The port for results. 0 takes any free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The name or address at which clients and other executors reach this one [default: --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
}

impl Executor {
    pub async fn run(self, session: &Session) -> Result<()> {
        // Until the device has started, a signal ends the process at once, even if a driver is stuck.
        session.start_device()?;
        signals::cancel_on_signal(session)?;
        Ok(session.serve_executor(&self.scheduler, (self.bind, self.port).into(), self.advertise).await?)
    }
}
