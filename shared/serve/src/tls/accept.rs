//! The server's side of handshakes.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Reloading;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// So many silent clients would be needed to keep another waiting.
const HANDSHAKES_AT_ONCE: usize = 512;

pub type Accepted = tokio_rustls::server::TlsStream<TcpStream>;

/// The connections whose handshakes succeed. It never ends.
pub fn accept(listener: TcpListener, config: Reloading<ServerConfig>) -> impl Stream<Item = Accepted> + Send {
    let config = Arc::new(config);
    let connections = futures::stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await {
                Ok(connection) => return Some((connection, listener)),
                // Most likely out of descriptors.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    });
    let shake_hands = move |(connection, peer): (TcpStream, std::net::SocketAddr)| {
        let acceptor = TlsAcceptor::from(config.current());
        async move {
            connection.set_nodelay(true).ok()?;
            let outcome = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(connection)).await.ok()?;
            outcome.inspect_err(|error| tracing::debug!(%peer, %error, "refused a TLS handshake")).ok()
        }
    };
    connections.map(shake_hands).buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(std::future::ready)
}
