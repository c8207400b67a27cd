//! The one Node that the agent reads, watches and writes.

use std::pin::pin;
use std::time::Duration;

use bulkhead_provider::node::CloudNode;
use bulkhead_runtime::{Uid, View};
use bulkhead_support::backoff::Backoff;
use bulkhead_support::error::one_line;
use futures::TryStreamExt;
use kube::Client;
use kube::api::{GetParams, PatchParams, WatchEvent, WatchParams};
use kube::core::Request;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

pub const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(15));
const FIELD_MANAGER: &str = "cloud-node-manager";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A little over what the apiserver is asked for, so that a dead connection is noticed.
const WATCH_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("cannot read the Node: {0}")]
    Read(RequestError),
    #[error("cannot write the Node: {0}")]
    Write(RequestError),
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{}", one_line(.0))]
    Build(#[from] kube::core::request::Error),
    #[error("{0}")]
    Refused(String),
    #[error("{}", one_line(.0))]
    Send(Box<kube::Error>),
    #[error("no answer from the apiserver in time")]
    Timeout,
}

pub enum Patch {
    Condition(Value),
    Status(Value),
    Node(Value),
}

pub struct OwnNode {
    client: Client,
    nodes: Request,
    name: String,
}

impl OwnNode {
    pub fn new(client: Client, name: &str) -> Self {
        Self { client, nodes: Request::new(CloudNode::KIND.collection_path("")), name: name.to_owned() }
    }

    pub async fn get(&self) -> Result<Option<CloudNode>, NodeError> {
        let reply = self.send(self.nodes.get(&self.name, &GetParams::default()), 404).await;
        reply.map_err(NodeError::Read)
    }

    /// Replaces `node` with the result. Returns false if the Node had changed meanwhile.
    pub async fn apply(&self, node: &mut CloudNode, patch: Option<Patch>) -> Result<bool, NodeError> {
        use kube::api::Patch::{Merge, Strategic};
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let guarded = |mut body: Value| {
            body["metadata"]["resourceVersion"] = json!(node.meta.version);
            body
        };
        let request = match patch {
            None => return Ok(true),
            Some(Patch::Condition(body)) => {
                self.nodes.patch_subresource("status", &self.name, &params, &Strategic(guarded(body)))
            }
            Some(Patch::Status(body)) => {
                self.nodes.patch_subresource("status", &self.name, &params, &Merge(guarded(body)))
            }
            Some(Patch::Node(body)) => self.nodes.patch(&self.name, &params, &Merge(guarded(body))),
        };
        let patched = self.send(request, 409).await.map_err(NodeError::Write)?;
        Ok(patched.map(|patched| *node = patched).is_some())
    }

    /// `None` if the apiserver answers with the status `expected`.
    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        expected: u16,
    ) -> Result<Option<CloudNode>, RequestError> {
        match timeout(REQUEST_TIMEOUT, self.client.request(request?)).await {
            Ok(Ok(node)) => Ok(Some(node)),
            Ok(Err(kube::Error::Api(status))) if status.code == expected => Ok(None),
            Ok(Err(kube::Error::Api(status))) => Err(RequestError::Refused(status.message.clone())),
            Ok(Err(error)) => Err(RequestError::Send(error.into())),
            Err(_) => Err(RequestError::Timeout),
        }
    }

    /// Never returns. Each watch starts with the Node as it is, so there is no position to keep.
    pub async fn watch_for_taint(&self, needs_set_up: &Notify) {
        let (mut retry, mut seen) = (RETRY, Uid::default());
        loop {
            match timeout(WATCH_TIMEOUT, self.watch(&mut seen, needs_set_up)).await {
                Ok(Err(error)) => tracing::warn!(cause = one_line(&error), "cannot watch the Node; retrying"),
                _ => retry.reset(),
            }
            retry.wait().await;
        }
    }

    async fn watch(&self, seen: &mut Uid, needs_set_up: &Notify) -> kube::Result<()> {
        let params =
            WatchParams::default().fields(&format!("metadata.name={}", self.name)).disable_bookmarks();
        let request = self.nodes.watch(&params, "").map_err(kube::Error::BuildRequest)?;
        let mut events = pin!(self.client.request_events::<CloudNode>(request).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                // A new Node counts also without the taint: the agent may have been waiting for it.
                WatchEvent::Added(node) | WatchEvent::Modified(node)
                    if node.is_uninitialized() || node.meta.uid != *seen =>
                {
                    *seen = node.meta.uid;
                    needs_set_up.notify_one();
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                _ => {}
            }
        }
        Ok(())
    }
}
