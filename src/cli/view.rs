//! `framelake view`, which serves the viewer until a signal stops it.

use super::{console, signals};
use crate::finetune::Trainer;
use crate::session::Session;
use crate::viewer::Viewer;
use anyhow::Result;
use std::io::Write;
use tempfile::NamedTempFile;

#[derive(clap::Args)]
pub struct View {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    trainer: Trainer,
}

impl View {
    pub async fn run(self, session: &Session) -> Result<()> {
        signals::cancel_on_signal(session)?;
        let viewer = Viewer::bind(session, self.port.unwrap_or(0), self.trainer).await?;
        let address = viewer.address()?;
        console::print(&address)?;
        tracing::info!("the viewer runs until Ctrl-C. Whoever has this address can read the lake and change it");
        // The browser reads the file some time after it starts, so the file stays until the viewer ends.
        let _redirect = if self.no_open { None } else { Some(open_browser(&address)?) };
        viewer.serve().await
    }
}

/// Opens the address through a file that only this user can read, since any user can see a program's arguments.
fn open_browser(address: &str) -> Result<NamedTempFile> {
    let mut redirect = tempfile::Builder::new().prefix("framelake-view-").suffix(".html").tempfile()?;
    write!(redirect, r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#)?;
    if let Err(error) = open::that_detached(redirect.path()) {
        tracing::info!("no browser could be started ({error}): open the address yourself");
    }
    Ok(redirect)
}
