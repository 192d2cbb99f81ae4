//! The viewer: a web server on loopback that serves the front end in `web/`, and answers its requests from one lake.

mod access;
mod api;
mod editing;
mod frames;
mod lake;
mod models;
mod shots;
mod state;
mod task;

use crate::finetune::Trainer;
use crate::session::Session;
use access::Token;
use anyhow::{Context, Result};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use state::ViewerState;
use std::net::Ipv4Addr;
use std::sync::Arc;
use tokio::net::TcpListener;

const MAX_REQUEST_BYTES: usize = 16 << 20;

/// A viewer that has its port, and does not answer yet.
pub struct Viewer {
    listener: TcpListener,
    token: Token,
    state: Arc<ViewerState>,
}

impl Viewer {
    /// Opens the session's lake, and takes a port on loopback. The port 0 stands for any free one.
    pub async fn bind(session: &Session, port: u16, trainer: Trainer) -> Result<Self> {
        let state = Arc::new(ViewerState::open(session, trainer).await?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}: choose another with --port"))?;
        Ok(Self { listener, token: Token::new(), state })
    }

    /// The address to open, with the token that lets its holder in.
    pub fn address(&self) -> Result<String> {
        Ok(format!("http://{}/?token={}", self.listener.local_addr()?, self.token))
    }

    /// Answers requests until the session is cancelled. A decision is committed before it is answered, so none is lost.
    pub async fn serve(self) -> Result<()> {
        let session = self.state.session.clone();
        let routes = Router::new()
            .route("/", get(api::page))
            .route("/api/{name}", post(api::call))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(self.state)
            .layer(axum::middleware::from_fn_with_state(self.token, access::guard));
        let listener = axum::serve::ListenerExt::tap_io(self.listener, |stream| {
            // Nagle's algorithm would hold back the end of each reply. Without this option, replies are only slower.
            let _ = stream.set_nodelay(true);
        });
        tokio::select! {
            outcome = axum::serve(listener, routes) => Ok(outcome?),
            () = session.cancelled() => Ok(()),
        }
    }
}
