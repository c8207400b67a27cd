//! Requests to the apiserver. `kube` supplies credentials and transport; bodies stay bytes until the cache
//! knows that it wants them.

mod encode;
mod error;
mod list_reader;
mod naps;
mod rate;
mod sieve;
mod skim;
mod stream;
mod watch;
pub(crate) mod wire;

use std::time::Duration;

use bulkhead_support::trace::Trace;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use kube::client::Body;

use crate::metrics::Metrics;
use crate::object::Kind;
pub use encode::go_json;
pub use error::ApiError;
pub use rate::RateLimit;
pub(crate) use rate::RateLimiter;
pub use sieve::Sieve;
pub(crate) use stream::{Age, Collection, Detail, Subset};
pub(crate) use watch::{Sighting, Watch};

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A little over the 60 s after which the apiserver gives up by itself.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);

/// A request that changes nothing, made under the worker's own identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    path: String,
    accept: &'static str,
    /// Set for a review, which is posted and yet stores nothing.
    review: Option<String>,
    pub(crate) sieve: Option<Sieve>,
}

impl Query {
    /// Build `path` with [`Kind::object_path`] or [`Kind::collection_path`] wherever it holds users' text.
    pub fn get(path: impl Into<String>) -> Self {
        Self { path: path.into(), accept: JSON, review: None, sieve: None }
    }

    /// Asks whether someone may do something. `spec` is a SubjectAccessReview's.
    pub fn access_review(spec: &serde_json::Value) -> Self {
        let review = serde_json::json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        Self {
            review: Some(review.to_string()),
            ..Self::get("/apis/authorization.k8s.io/v1/subjectaccessreviews")
        }
    }

    pub fn object(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::get(kind.object_path(namespace, name))
    }

    pub fn metadata(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::object(kind, namespace, name).accepting(METADATA)
    }

    /// The metadata of the objects in `namespace`, or of all of them if it is empty.
    pub fn metadata_list(kind: Kind, namespace: &str) -> Self {
        Self::get(kind.collection_path(namespace)).accepting(METADATA_LIST)
    }

    /// Appends a segment to the path, which must not have parameters yet.
    pub fn segment(mut self, text: &str) -> Self {
        self.path.push('/');
        self.path.extend(percent_encoding::utf8_percent_encode(text, crate::object::SEGMENT));
        self
    }

    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path
            .push_str(&form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish());
        self
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn is_for_whole_object(&self) -> bool {
        self.accept == JSON
    }

    pub(crate) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(crate) fn sifted(self, sieve: Sieve) -> Self {
        Self { sieve: Some(sieve), ..self }
    }

    fn request(&self) -> Result<Request<Vec<u8>>, ApiError> {
        let request = match self.review {
            Some(_) => Request::post(&self.path).header(header::CONTENT_TYPE, JSON),
            None => Request::get(&self.path),
        };
        let body = self.review.clone().unwrap_or_default().into_bytes();
        request.header(header::ACCEPT, self.accept).body(body).map_err(ApiError::unsent)
    }
}

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    metrics: Metrics,
    /// Whether lists and watches may be protobuf.
    protobuf: bool,
}

impl Api {
    pub fn new(client: kube::Client, metrics: Metrics, protobuf: bool) -> Self {
        Self { client, metrics, protobuf }
    }

    pub async fn query(&self, query: &Query) -> Result<Bytes, ApiError> {
        match &query.sieve {
            Some(sieve) => self.sifted_list(query, sieve).await,
            None => self.call(query.request()?).await,
        }
    }

    /// Sends a request once and reads the whole reply.
    pub async fn call(&self, request: Request<Vec<u8>>) -> Result<Bytes, ApiError> {
        let exchange = async {
            let response = self.open(request).await?;
            response.into_body().collect_bytes().await.map_err(|error| ApiError::transport(&error))
        };
        in_time(exchange).await
    }

    /// Sends a request once. A refusal is read whole; a success is left to stream.
    async fn open(&self, mut request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        let (method, began) = (request.method().clone(), tokio::time::Instant::now());
        let span = client_span(&mut request);
        let response = self.client.send(request.map(Body::from)).await;
        let status = response.as_ref().ok().map(Response::status);
        span.record("http.response.status_code", status.map(|status| i64::from(status.as_u16())));
        self.metrics.count_request(&method, status, began.elapsed());
        let response = response.map_err(|error| ApiError::transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Err(ApiError::refused(head.status, &body.collect_bytes().await.unwrap_or_default(), &head.headers))
    }
}

async fn in_time<T>(exchange: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(|_| Err(ApiError::timed_out()))
}

fn is_protobuf(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|it| it.as_bytes().starts_with(bulkhead_protobuf::MEDIA_TYPE.as_bytes()))
}

/// Makes a request of a traced reconcile its child. Watches and their lists belong to no trace.
fn client_span(request: &mut Request<Vec<u8>>) -> tracing::Span {
    if Trace::current().is_none() {
        return tracing::Span::none();
    }
    let (method, path) = (request.method().as_str(), request.uri().path());
    let span = tracing::debug_span!(
        "request",
        otel.name = method,
        otel.kind = "client",
        http.request.method = method,
        url.path = path,
        http.response.status_code = tracing::field::Empty
    );
    if let Some(header) = span.in_scope(Trace::current).and_then(|trace| trace.traceparent().parse().ok()) {
        request.headers_mut().insert("traceparent", header);
    }
    span
}
