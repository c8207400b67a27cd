//! The HTTP listener that every Bulkhead server has.

mod access;
mod error;
mod flags;
mod handshake;
mod process;
#[cfg(unix)]
mod profile;
mod reviews;
mod routes;
mod slis;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router, middleware};
use bulkhead_support::health::Readiness;
use futures::StreamExt;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use prometheus_client::registry::Registry;
use rustls::ServerConfig;
use tokio::net::TcpListener;

use self::access::{Gate, PeerChain};
pub use self::access::{Viewer, is_grpc};
pub use self::error::ListenError;
pub use self::flags::ServingFlags;
use crate::tls::{self, Accepted, Reloading};

pub async fn listen(address: SocketAddr) -> Result<TcpListener, ListenError> {
    TcpListener::bind(address).await.map_err(|source| ListenError::Address { address, source })
}

pub struct Server {
    /// `None` with `--secure-port=0`.
    listener: Option<TcpListener>,
    /// `None` with `--insecure`.
    guard: Option<(Reloading<ServerConfig>, Gate)>,
    flags: ServingFlags,
}

impl Server {
    /// `client` is asked about tokens and rights, unless the flags name other kubeconfigs.
    pub async fn bind(
        flags: &ServingFlags,
        default_port: u16,
        insecure: bool,
        client: kube::Client,
    ) -> Result<Self, ListenError> {
        let Some(address) = flags.address(default_port, insecure) else {
            return Ok(Self { listener: None, guard: None, flags: flags.clone() });
        };
        let guard = match insecure {
            true => None,
            false => Some((handshake::config(flags)?, Gate::new(flags, client).await?)),
        };
        Ok(Self { listener: Some(listen(address).await?), guard, flags: flags.clone() })
    }

    /// Serves health, metrics, profiles and `extra` until it is dropped.
    pub async fn serve(self, readiness: Readiness, registry: Registry, extra: Router) {
        let Some(listener) = self.listener else { return std::future::pending().await };
        tracing::info!(
            address = listener.local_addr().ok().map(tracing::field::display),
            tls = self.guard.is_some(),
            "serving HTTP"
        );
        let routes = routes::common(&self.flags, readiness, registry).merge(extra);
        let Some((config, gate)) = self.guard else {
            // axum retries failed accepts itself, so this never returns.
            return drop(axum::serve(listener, routes.layer(Extension(Viewer(None)))).await);
        };
        let routes = routes.layer(middleware::from_fn_with_state(Arc::new(gate), access::check));
        let mut connections = std::pin::pin!(tls::accept(listener, config));
        while let Some(connection) = connections.next().await {
            tokio::spawn(converse(connection, routes.clone()));
        }
    }
}

async fn converse(connection: Accepted, routes: Router) {
    let chain = PeerChain(connection.get_ref().1.peer_certificates().unwrap_or_default().into());
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(90));
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(90));
    // How a client hangs up is of no interest.
    let _ = builder
        .serve_connection(TokioIo::new(connection), TowerToHyperService::new(routes.layer(Extension(chain))))
        .await;
}
