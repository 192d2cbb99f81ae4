use super::Global;
use crate::cluster::scheduler;
use anyhow::Result;
use std::net::IpAddr;

#[derive(clap::Args)]
pub struct Scheduler {
    /// 0 takes any free port
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
}

impl Scheduler {
    pub async fn run(self, global: &Global) -> Result<()> {
        scheduler::serve(global.server(self.bind)?, (self.bind, self.port).into()).await
    }
}
