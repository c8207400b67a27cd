//! Loopback listeners whose connections a test can cut or freeze.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Default)]
struct State {
    cut: bool,
    frozen: bool,
    /// Lets a connection notice a cut that was mended before it looked.
    cuts: u64,
    /// The connections that were open when this last rose pass nothing, for good.
    silencings: u64,
}

/// One hop of the network. Dropping it closes the listener and every connection.
pub struct Link {
    address: SocketAddr,
    state: watch::Sender<State>,
    _accepting: AbortOnDropHandle<()>,
}

impl Link {
    /// Forwards plain TCP to `target`.
    pub fn to(target: SocketAddr) -> Result<Self> {
        Self::serve(move |mut near| async move {
            if let Ok(mut far) = TcpStream::connect(target).await {
                let _ = far.set_nodelay(true);
                let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
            }
        })
    }

    /// Like [`Link::to`], and it closes a connection that has carried nothing for `longest_idle`.
    pub fn balancer(target: SocketAddr, longest_idle: Duration) -> Result<Self> {
        Self::serve(move |mut near| async move {
            let Ok(mut far) = TcpStream::connect(target).await else { return };
            let _ = far.set_nodelay(true);
            let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
            loop {
                let passed = tokio::select! {
                    read = near.read(&mut up) => (read, &up, &mut far),
                    read = far.read(&mut down) => (read, &down, &mut near),
                    () = tokio::time::sleep(longest_idle) => return,
                };
                let (Ok(length @ 1..), bytes, to) = passed else { return };
                if to.write_all(&bytes[..length]).await.is_err() {
                    return;
                }
            }
        })
    }

    /// Serves HTTP over TLS. When `handle` fails, the connection or the stream closes without a reply.
    pub fn https<F, B>(
        tls: TlsAcceptor,
        handle: impl Fn(http::Request<Incoming>) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<http::Response<B>>> + Send + 'static,
        B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        let handle = Arc::new(handle);
        Self::serve(move |stream| {
            let (handshake, handle) = (tls.accept(stream), handle.clone());
            async move {
                if let Ok(stream) = handshake.await {
                    let service = service_fn(move |request| handle(request));
                    let _ = auto::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(stream), service)
                        .await;
                }
            }
        })
    }

    pub(crate) fn serve<F: Future<Output = ()> + Send + 'static>(
        handle: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let address = listener.local_addr()?;
        let (state, watcher) = watch::channel(State::default());
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let _ = stream.set_nodelay(true);
                        connections.spawn(carry(handle(stream), watcher.clone()));
                    }
                    // Out of file descriptors, most likely.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, state, _accepting: AbortOnDropHandle::new(accepting) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every connection, and each new one as it arrives.
    pub fn cut(&self) {
        self.state
            .send_modify(|state| *state = State { cut: true, frozen: false, cuts: state.cuts + 1, ..*state });
    }

    /// Passes nothing and says nothing, like a partition. What was sent meanwhile arrives on `restore`.
    pub fn freeze(&self) {
        self.state.send_modify(|state| state.frozen = true);
    }

    /// The connections that are open pass nothing and say nothing from now on. New ones work.
    pub fn silence_open_connections(&self) {
        self.state.send_modify(|state| state.silencings += 1);
    }

    pub fn restore(&self) {
        self.state.send_modify(|state| *state = State { cut: false, frozen: false, ..*state });
    }
}

/// Drives a connection only while the link is whole.
async fn carry(connection: impl Future<Output = ()>, mut state: watch::Receiver<State>) {
    let mut connection = pin!(connection);
    let State { cuts, silencings, .. } = *state.borrow();
    loop {
        let now = *state.borrow_and_update();
        if now.cut || now.cuts != cuts {
            return;
        }
        tokio::select! {
            biased;
            changed = state.changed() => if changed.is_err() { return },
            () = &mut connection, if !now.frozen && now.silencings == silencings => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn echoes(stream: &mut TcpStream) -> bool {
        stream.write_u8(7).await.is_ok() && stream.read_u8().await.is_ok()
    }

    #[tokio::test]
    async fn a_cut_ends_connections_and_a_freeze_only_delays_them() {
        let echo = Link::serve(|mut stream| async move {
            let (mut from, mut to) = stream.split();
            let _ = tokio::io::copy(&mut from, &mut to).await;
        })
        .unwrap();
        let link = Link::to(echo.address()).unwrap();
        let connect = async || TcpStream::connect(link.address()).await.unwrap();
        let mut stream = connect().await;
        assert!(echoes(&mut stream).await);

        link.freeze();
        assert!(tokio::time::timeout(Duration::from_millis(100), echoes(&mut stream)).await.is_err());
        link.restore();
        assert_eq!(stream.read_u8().await.unwrap(), 7);

        link.cut();
        assert!(!echoes(&mut stream).await);
        assert!(!echoes(&mut connect().await).await);
        link.restore();
        assert!(echoes(&mut connect().await).await);
    }
}
