//! A way to etcd on which watches are late, and nothing else is. An apiserver behind it reads and writes the present,
//! while its caches, its watches and its authorization live in the past.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::Link;

const WATCH: &str = "/etcdserverpb.Watch/Watch";

type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub struct LaggingEtcd {
    link: Link,
    lag: watch::Sender<Duration>,
}

impl LaggingEtcd {
    pub(crate) fn to(etcd: SocketAddr) -> Result<Self> {
        let (lag, current) = watch::channel(Duration::ZERO);
        let link = Link::serve(move |near| {
            let lag = current.clone();
            async move { drop(forward(near, etcd, lag).await) }
        })?;
        Ok(Self { link, lag })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.link.address())
    }

    pub fn set_lag(&self, lag: Duration) {
        self.lag.send_replace(lag);
    }
}

async fn forward(near: TcpStream, etcd: SocketAddr, lag: watch::Receiver<Duration>) -> Result<()> {
    let far = TcpStream::connect(etcd).await?;
    far.set_nodelay(true)?;
    let (sender, connection) =
        client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(far)).await?;
    let service = service_fn(move |request: http::Request<Incoming>| {
        let (mut sender, lag, is_watch) = (sender.clone(), lag.clone(), request.uri().path() == WATCH);
        async move {
            let response = sender.send_request(request).await?;
            hyper::Result::Ok(
                response.map(|body| if is_watch { delayed(body, lag) } else { body.boxed_unsync() }),
            )
        }
    });
    let serving =
        server::conn::http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(near), service);
    Ok(tokio::select! {
        outcome = serving => outcome,
        outcome = connection => outcome,
    }?)
}

fn delayed(body: Incoming, lag: watch::Receiver<Duration>) -> Body {
    let (arrived, waiting) = mpsc::unbounded();
    tokio::spawn(async move {
        let mut frames = BodyStream::new(body);
        while let Some(frame) = frames.next().await {
            // A broken body repeats its error without end.
            let is_last = frame.is_err();
            if arrived.unbounded_send((Instant::now() + *lag.borrow(), frame)).is_err() || is_last {
                break;
            }
        }
    });
    let frames = waiting.then(async |(due, frame)| {
        if due > Instant::now() {
            sleep_until(due).await;
        }
        frame
    });
    StreamBody::new(frames).boxed_unsync()
}
