//! A session as a worker for others: a cluster's scheduler or executor, or the crash guard's child process.
//!
//! A segment is a file of consecutive frames of one video. The crash guard labels a segment that may crash in a child
//! process, so that the parent survives.

use super::{Result, Session};
use crate::cluster::{Member, executor, monitor, scheduler};
use crate::engine::work::LabelTask;
use anyhow::ensure;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

impl Session {
    /// Serves as a scheduler until the session is cancelled. An executor that is silent for the timeout counts as lost.
    pub async fn serve_scheduler(&self, address: SocketAddr, executor_timeout: Duration) -> Result<()> {
        let member = self.server_member(address.ip())?;
        self.until_hang(scheduler::serve(member, address, executor_timeout, &self.cancellation)).await
    }

    /// Works for a scheduler until the session is cancelled, and then finishes the segments that it has begun.
    ///
    /// Others reach the executor at the host `advertised`, or else at the address that it listens on.
    pub async fn serve_executor(&self, scheduler: &str, address: SocketAddr, advertised: Option<String>) -> Result<()> {
        self.until_hang(async {
            let bind = address.ip();
            let member = self.server_member(bind)?;
            ensure!(
                !bind.is_unspecified() || advertised.is_some(),
                "others cannot connect to {bind}: pass --advertise with this host's name"
            );
            // An executor that cannot run models would fail every label that it is given a part of.
            self.resources.models.start_device()?;
            executor::serve(member, scheduler, address, advertised, &self.cancellation).await
        })
        .await
    }

    /// Fails unless the server at `address` is alive, or with `ready`, unless it can take work.
    pub async fn probe(&self, address: &str, ready: bool) -> Result<()> {
        self.cancellable(async { monitor::probe(&self.credentials()?, address, ready).await }).await
    }

    /// Labels the one segment that another process's crash guard has sent as `request`.
    pub async fn label_isolated(&self, request: &str) -> Result<()> {
        self.cancellable(async { LabelTask::run_isolated(self.resources.clone(), self.store(false)?, request).await })
            .await
    }

    /// What a server that listens on `bind` needs to join a cluster. A server may start before its lake exists.
    fn server_member(&self, bind: IpAddr) -> anyhow::Result<Member> {
        ensure!(
            bind.is_loopback() || self.settings.credentials.is_some(),
            "listening on {bind}, beyond this machine, needs --credentials that all hosts share"
        );
        self.cluster_member(self.store(true)?)
    }
}
