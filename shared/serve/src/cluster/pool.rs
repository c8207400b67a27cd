//! HTTP/2 connections to the apiserver. Pings find one that has died silently, and keep a balancer from taking one
//! for idle. `kube` speaks only HTTP/1.1, and hyper's own pool would put every request on one connection, where
//! those beyond the server's limit of streams wait behind watches for ever.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::{Request, Response, Uri};
use bulkhead_support::error::one_line;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::Body;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

/// The apiserver, and the usual proxies, allow 100.
const MOST_STREAMS: u32 = 64;
const STREAM_WINDOW: u32 = 1 << 20;
const LARGEST_FRAME: u32 = 256 << 10;

/// A dead connection is given up within the sum of these.
const PING_AFTER: Duration = Duration::from_secs(8);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// A caller that gives up after this long may have met a dead connection, and cannot wait for the ping to say so.
const SUSPICIOUS_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Dialer {
    address: (String, u16),
    server_name: String,
    tls: TlsConnector,
}

impl Dialer {
    pub fn new(url: &Uri, server_name: Option<String>, mut tls: ClientConfig) -> Self {
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let server_name = server_name.unwrap_or_else(|| host.clone());
        Self { address: (host, url.port_u16().unwrap_or(443)), server_name, tls: Arc::new(tls).into() }
    }

    /// `None` if the server does not speak HTTP/2.
    async fn dial(&self) -> io::Result<Option<SendRequest<Body>>> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(self.server_name.clone()).map_err(io::Error::other)?;
        let stream = self.tls.connect(name, socket).await?;
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Ok(None);
        }
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_while_idle(true);
        builder
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT)
            .max_frame_size(LARGEST_FRAME);
        // Room for every stream's window, so that one which is not being read holds up no other.
        builder
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Some(sender))
    }
}

/// Each request and reply holds a reference, so their number is the number of streams.
pub struct Connection {
    sender: SendRequest<Body>,
    is_retired: AtomicBool,
}

impl Connection {
    pub async fn send(&self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        let mut waiting = Waiting { connection: self, since: Some(Instant::now()) };
        let response = self.sender.clone().send_request(request).await;
        waiting.since = None;
        response
    }
}

struct Waiting<'a> {
    connection: &'a Connection,
    since: Option<Instant>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.since.is_some_and(|since| since.elapsed() >= SUSPICIOUS_WAIT) {
            self.connection.is_retired.store(true, Ordering::Relaxed);
        }
    }
}

pub struct Pool {
    dialer: Dialer,
    /// Held while dialling, so that a burst of requests opens no more connections than it needs.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connections: Vec<Arc<Connection>>,
    lacks_http2: bool,
    last_failure: Option<(Instant, String)>,
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, state: Mutex::default() }
    }

    /// One with room for another stream. `None` if the server does not speak HTTP/2.
    pub async fn connection(&self) -> io::Result<Option<Arc<Connection>>> {
        let (asked, mut state) = (Instant::now(), self.state.lock().await);
        state.connections.retain(|it| !it.sender.is_closed() && !it.is_retired.load(Ordering::Relaxed));
        let with_room = state.connections.iter().find(|it| Arc::strong_count(it) <= MOST_STREAMS as usize);
        if with_room.is_some() || state.lacks_http2 {
            return Ok(with_room.cloned());
        }
        // Those who waited for a dial share its failure, or they would each wait for their own, one after another.
        if let Some((_, cause)) = state.last_failure.as_ref().filter(|(failed, _)| *failed > asked) {
            return Err(io::Error::other(cause.clone()));
        }
        let dialled = timeout(DIAL_TIMEOUT, self.dialer.dial()).await.unwrap_or_else(|late| Err(late.into()));
        let sender =
            dialled.inspect_err(|error| state.last_failure = Some((Instant::now(), one_line(error))))?;
        state.lacks_http2 = sender.is_none();
        let connection = sender.map(|sender| Arc::new(Connection { sender, is_retired: false.into() }));
        state.connections.extend(connection.clone());
        Ok(connection)
    }
}
