//! An instance metadata service that answers as it is told to.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use crate::Link;

/// A status and a body.
pub type Answer = (u16, String);

pub struct MetadataMock {
    link: Link,
    answers: Arc<Mutex<BTreeMap<String, Answer>>>,
}

impl MetadataMock {
    /// Like Azure's, it refuses a request without the `Metadata` header or an API version.
    pub fn start() -> Result<Self> {
        let answers: Arc<Mutex<BTreeMap<String, Answer>>> = Arc::default();
        let shared = answers.clone();
        let link = Link::serve(move |stream| {
            let answers = shared.clone();
            let service = service_fn(move |request: http::Request<_>| {
                let is_valid = request.headers().get("metadata").is_some_and(|value| value == "true")
                    && request.uri().query().is_some_and(|query| query.contains("api-version="));
                let (status, body) = match answers.lock().get(request.uri().path()) {
                    _ if !is_valid => (400, String::new()),
                    answer => answer.cloned().unwrap_or((404, String::new())),
                };
                std::future::ready(
                    http::Response::builder().status(status).body(Full::new(Bytes::from(body))),
                )
            });
            async move { drop(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await) }
        })?;
        Ok(Self { link, answers })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.link.address())
    }

    /// Sets the answer at `/metadata/<document>`.
    pub fn answer(&self, document: &str, answer: Answer) {
        self.answers.lock().insert(format!("/metadata/{document}"), answer);
    }
}
