//! Cheap access to the apiserver: raw requests, and watches that decode only what is asked for.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use kube::Client;
use kube::core::WatchEvent;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// A request, by what its body means.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Get,
    Create(&'a Value),
    Replace(&'a Value),
    MergePatch(&'a Value),
    /// Merges lists by key, such as containers by name. Custom resources do not take it.
    StrategicPatch(&'a Value),
    /// The body is a `DeleteOptions`.
    Delete(&'a Value),
}

/// Sends a request and returns the reply.
pub async fn call(client: &Client, path: &str, action: Action<'_>) -> kube::Result<Value> {
    serde_json::from_str(&send(client, path, action, JSON).await?).map_err(kube::Error::SerdeError)
}

/// Sends a write whose reply is of no interest.
pub async fn write(client: &Client, path: &str, action: Action<'_>) -> kube::Result<()> {
    send(client, path, action, METADATA_ONLY).await.map(drop)
}

pub(crate) async fn send(
    client: &Client,
    path: &str,
    action: Action<'_>,
    accept: &str,
) -> kube::Result<String> {
    let (method, content_type, body) = match action {
        Action::Get => (Method::GET, JSON, None),
        Action::Create(body) => (Method::POST, JSON, Some(body)),
        Action::Replace(body) => (Method::PUT, JSON, Some(body)),
        Action::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", Some(body)),
        Action::StrategicPatch(body) => (Method::PATCH, "application/strategic-merge-patch+json", Some(body)),
        Action::Delete(body) => (Method::DELETE, JSON, Some(body)),
    };
    let request = http::Request::builder().method(method).uri(path);
    let request = request.header(CONTENT_TYPE, content_type).header(ACCEPT, accept);
    let request = request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default());
    client.request_text(request.map_err(kube::Error::HttpError)?).await
}

/// The HTTP status with which the apiserver refused a request.
pub fn refusal(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// GETs a plain-text endpoint, such as a child's `/readyz`. Any status but success is an error.
pub(crate) async fn http_get(url: &str) -> Result<String> {
    // No roots: loading the system's takes far longer than the request.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(10));
    let response = client.build()?.get(url).send().await?;
    let (status, text) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{url} answers {status}: {}", text.trim());
    Ok(text)
}

/// An object with only the parts of its spec and status that the caller declares.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Slim<Spec: Default, Status: Default> {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

/// Stands for a spec or status of which nothing is read.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Unread {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct List<T> {
    pub metadata: Meta,
    pub items: Vec<T>,
}

pub async fn list<T: DeserializeOwned>(client: &Client, path: &str) -> Result<List<T>> {
    Ok(serde_json::from_str(&send(client, path, Action::Get, JSON).await?)?)
}

pub enum Change<T> {
    /// Everything there is; what it lacks is gone.
    Listed(Vec<T>),
    Updated(T),
    Deleted(T),
}

/// An object from which a watch can go on.
pub trait Versioned: Clone + DeserializeOwned {
    fn resource_version(&self) -> &str;
}

impl<Spec, Status> Versioned for Slim<Spec, Status>
where
    Spec: Clone + Default + DeserializeOwned,
    Status: Clone + Default + DeserializeOwned,
{
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// Lists and watches `path` for ever, through restarts of the apiserver.
pub async fn follow<T: Versioned>(client: Client, path: String, mut on: impl FnMut(Change<T>)) {
    loop {
        if let Err(error) = list_and_watch(&client, &path, &mut on).await {
            tracing::debug!("listing {path} again: {error:#}");
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn list_and_watch<T: Versioned>(
    client: &Client,
    path: &str,
    on: &mut impl FnMut(Change<T>),
) -> Result<()> {
    let List { metadata, items } = list(client, path).await?;
    on(Change::Listed(items));
    let mut version = metadata.resource_version;
    let joint = if path.contains('?') { '&' } else { '?' };
    loop {
        let uri = format!("{path}{joint}watch=true&allowWatchBookmarks=true&resourceVersion={version}");
        let request = http::Request::get(uri).body(Vec::new())?;
        let mut events = pin!(client.request_events::<T>(request).await?);
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    object.resource_version().clone_into(&mut version);
                    on(Change::Updated(object));
                }
                WatchEvent::Deleted(object) => {
                    object.resource_version().clone_into(&mut version);
                    on(Change::Deleted(object));
                }
                WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => bail!("the watch ended: {status}"),
            }
        }
    }
}
