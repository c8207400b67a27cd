//! Sends requests, with their time limit, span and metrics.

use std::time::Duration;

use bulkhead_support::trace::Trace;
use bytes::Bytes;
use http::{Request, Response};
use kube::client::Body;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::error::ApiError;
use super::query::{JSON, METADATA, METADATA_LIST, Query};
use crate::collection::Detail;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf,application/json";
const PROTOBUF_METADATA: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
    application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const PROTOBUF_METADATA_LIST: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
    application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A little over the 60 s after which the apiserver gives up by itself.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);

/// How often a page of a list is asked for while the apiserver says to come back later.
const MOST_TRIES_PER_PAGE: u32 = 10;

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// Whether lists and watches may be protobuf.
    protobuf: bool,
    requests: Family<[(&'static str, String); 2], Counter>,
    request_time: Family<[(&'static str, String); 1], Histogram>,
    pub(super) watch_bytes: Counter,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    List,
    Watch,
}

impl Api {
    pub fn new(client: kube::Client, protobuf: bool, registry: &mut Registry) -> Self {
        let request_time = Family::new_with_constructor(
            (|| Histogram::new([0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0]))
                as fn() -> _,
        );
        let api = Self {
            client,
            protobuf,
            requests: Family::default(),
            request_time,
            watch_bytes: Counter::default(),
        };
        registry.register("rest_client_requests", "Requests to the apiserver", api.requests.clone());
        registry.register(
            "rest_client_request_duration_seconds",
            "How long the apiserver took to begin its answer",
            api.request_time.clone(),
        );
        registry.register(
            "bulkhead_watch_bytes",
            "Received on watches, for any shard",
            api.watch_bytes.clone(),
        );
        api
    }

    pub async fn query(&self, query: &Query) -> Result<Bytes, ApiError> {
        self.call(query.request()?).await
    }

    /// Like [`Api::query`], but it waits while it is throttled, so that the pages before it are not lost.
    pub async fn page(&self, query: &Query) -> Result<Bytes, ApiError> {
        whole(self.open_page(query).await?).await
    }

    /// Sends a request once and reads the whole reply.
    pub async fn call(&self, request: Request<Vec<u8>>) -> Result<Bytes, ApiError> {
        in_time(async { whole(self.open(request).await?).await }).await
    }

    pub(super) async fn open_page(&self, query: &Query) -> Result<Response<Body>, ApiError> {
        for _ in 1..MOST_TRIES_PER_PAGE {
            match in_time(self.open(query.request()?)).await {
                Err(error) if error.is_throttled() => {
                    tokio::time::sleep(error.pause().unwrap_or_default()).await
                }
                opened => return opened,
            }
        }
        in_time(self.open(query.request()?)).await
    }

    /// Sends a request once. A refusal is read whole; a success is left to stream.
    pub(super) async fn open(&self, mut request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        let (method, began) = (request.method().to_string(), tokio::time::Instant::now());
        let span = client_span(&mut request);
        let response = self.client.send(request.map(Body::from)).await;
        let status = response.as_ref().ok().map(Response::status);
        span.record("http.response.status_code", status.map(|status| i64::from(status.as_u16())));
        self.request_time.get_or_create(&[("verb", method.clone())]).observe(began.elapsed().as_secs_f64());
        let code = status.map_or_else(|| "<error>".to_owned(), |status| status.as_str().to_owned());
        self.requests.get_or_create(&[("code", code), ("method", method)]).inc();

        let response = response.map_err(|error| ApiError::transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Err(ApiError::refused(head.status, &body.collect_bytes().await.unwrap_or_default(), &head.headers))
    }

    /// JSON is always acceptable, since an aggregated API or a proxy may speak nothing else.
    pub(super) fn accept(&self, detail: Detail, shape: Shape) -> &'static str {
        match (detail, shape, self.protobuf) {
            (Detail::Metadata, Shape::List, true) => PROTOBUF_METADATA_LIST,
            (Detail::Metadata, Shape::List, false) => METADATA_LIST,
            (Detail::Metadata, Shape::Watch, true) => PROTOBUF_METADATA,
            (Detail::Metadata, Shape::Watch, false) => METADATA,
            (Detail::KnownFields, _, true) => PROTOBUF,
            (Detail::KnownFields | Detail::AllFields, ..) => JSON,
        }
    }
}

async fn whole(response: Response<Body>) -> Result<Bytes, ApiError> {
    in_time(async { response.into_body().collect_bytes().await.map_err(|error| ApiError::transport(&error)) })
        .await
}

pub(super) async fn in_time<T>(exchange: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(|_| Err(ApiError::timed_out()))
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
