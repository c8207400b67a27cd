//! HTTP/1.1 connections for a burst of writes. A busy apiserver answers sooner on those, and spends less, than over HTTP/2.
//!
//! They have no pings. So they are few, are closed when idle, and a write on one is not waited for long.

use std::time::Duration;

use axum::http::{Request, Response};
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};
use tower::BoxError;

const MOST_CONNECTIONS: usize = 16;
const LONGEST_IDLE: Duration = Duration::from_secs(2);

/// So many writes within a second begin a burst.
const BURST: u32 = 10;
const SECOND: Duration = Duration::from_secs(1);

/// About as long as pings take to find a dead connection.
const PATIENCE: Duration = Duration::from_secs(20);
/// The write that was given up may have waited for a slow webhook. Its next try goes over HTTP/2, and can wait that out.
const CLOSED_AFTER_SILENCE: Duration = Duration::from_secs(120);

type Exchange = BoxFuture<'static, Result<Response<Incoming>, legacy::Error>>;

pub struct Express {
    exchange: Box<dyn Fn(Request<Body>) -> Exchange + Send + Sync>,
    places: Semaphore,
    traffic: Mutex<Traffic>,
}

impl Express {
    pub fn new(config: &Config) -> kube::Result<Self> {
        let mut sockets = HttpConnector::new();
        sockets.enforce_http(false);
        sockets.set_nodelay(true);
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(LONGEST_IDLE)
            .pool_max_idle_per_host(MOST_CONNECTIONS)
            .build(config.rustls_https_connector_with_connector(sockets)?);
        Ok(Self {
            exchange: Box::new(move |request| Box::pin(client.request(request))),
            places: Semaphore::new(MOST_CONNECTIONS),
            traffic: Mutex::new(Traffic::new(Instant::now())),
        })
    }

    /// Counts a write, and lets it in if it is part of a burst and a connection is free.
    pub fn admit(&self) -> Option<SemaphorePermit<'_>> {
        self.traffic.lock().admits(Instant::now()).then(|| self.places.try_acquire().ok())?
    }

    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let reply = timeout(PATIENCE, (self.exchange)(request)).await;
        Ok(reply.inspect_err(|_| self.traffic.lock().close(Instant::now()))??)
    }
}

struct Traffic {
    /// The start of the second that is being counted, and its writes.
    counted: (Instant, u32),
    burst_ends: Instant,
    opens: Instant,
}

impl Traffic {
    fn new(now: Instant) -> Self {
        Self { counted: (now, 0), burst_ends: now, opens: now }
    }

    fn admits(&mut self, now: Instant) -> bool {
        if now >= self.counted.0 + SECOND {
            self.counted = (now, 0);
        }
        self.counted.1 += 1;
        if self.counted.1 >= BURST {
            self.burst_ends = now + LONGEST_IDLE;
        }
        (self.opens..self.burst_ends).contains(&now)
    }

    fn close(&mut self, now: Instant) {
        self.opens = now + CLOSED_AFTER_SILENCE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the writes of so many seconds are let in.
    fn admitted(traffic: &mut Traffic, now: &mut Instant, seconds: u32, per_second: u32) -> usize {
        let write = |_: &u32| {
            *now += SECOND / per_second;
            traffic.admits(*now)
        };
        (0..seconds * per_second).filter(write).count()
    }

    #[test]
    fn only_a_burst_is_let_in_and_none_for_a_while_after_silence() {
        let mut now = Instant::now();
        let mut traffic = Traffic::new(now);
        assert_eq!(admitted(&mut traffic, &mut now, 10, 5), 0);
        assert_eq!(admitted(&mut traffic, &mut now, 10, 100), 992);
        assert_eq!(admitted(&mut traffic, &mut now, 10, 1), 1);
        traffic.close(now);
        assert_eq!(admitted(&mut traffic, &mut now, 119, 100), 0);
        assert_eq!(admitted(&mut traffic, &mut now, 2, 100), 101);
    }
}
