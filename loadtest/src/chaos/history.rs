//! Every stored version of the objects that the checks look at, in the order in which they were stored.
//!
//! It comes from the apiserver's etcd. Watches through the apiserver would have no common order, and a gap
//! at each restart.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::Etcd;
use bulkhead_testbed::api::Unread;
use etcd_client::{Client, EventType, WatchOptions, WatchStream};
use jiff::Timestamp;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;

pub const APISERVER_FLAGS: [&str; 2] =
    ["--storage-media-type=application/json", "--etcd-compaction-interval=0"];
const PREFIX: &str = "/registry/";
/// Written last, so that the reader knows when it has seen everything.
const END: &str = "/registry/end-of-history";

pub struct Change {
    pub revision: i64,
    /// The object is then as it was last stored.
    pub is_deletion: bool,
    pub object: Object,
}

pub enum Object {
    Node(Node),
    NodeLease(NodeLease),
    Pod(Pod),
    Claim(Claim),
    Volume(Volume),
    Attachment(Attachment),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Stored<Spec: Default, Status: Default> {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

pub type Node = Stored<NodeSpec, NodeStatus>;
pub type NodeLease = Stored<LeaseSpec, Phase>;
pub type Pod = Stored<PodSpec, Phase>;
pub type Claim = Stored<ClaimSpec, Phase>;
pub type Volume = Stored<Unread, Phase>;
pub type Attachment = Stored<AttachmentSpec, Phase>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub deletion_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub phase: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Vec<String>,
    pub taints: Vec<Taint>,
}

#[derive(Deserialize)]
pub struct Taint {
    pub key: String,
    pub effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub conditions: Vec<Condition>,
}

#[derive(Deserialize)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaseSpec {
    pub renew_time: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub containers: Vec<Container>,
    volumes: Vec<PodVolume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodVolume {
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub volume_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: String,
}

#[derive(Deserialize)]
pub struct Container {
    pub image: String,
}

impl Meta {
    pub fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }
}

impl Pod {
    pub fn claims(&self) -> impl Iterator<Item = (&str, &str)> {
        let sources = self.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        sources.map(|source| (self.metadata.namespace.as_str(), source.claim_name.as_str()))
    }
}

impl Node {
    pub fn readiness(&self) -> Option<&str> {
        self.status.conditions.iter().find(|it| it.r#type == "Ready").map(|it| it.status.as_str())
    }
}

impl Object {
    /// `key` is etcd's, without the prefix. Other kinds give `None`.
    pub fn parse(key: &str, json: &[u8]) -> Result<Option<Self>> {
        Ok(Some(match key.split_once('/') {
            Some(("minions", _)) => Self::Node(serde_json::from_slice(json)?),
            Some(("leases", name)) if name.starts_with("kube-node-lease/") => {
                Self::NodeLease(serde_json::from_slice(json)?)
            }
            Some(("pods", _)) => Self::Pod(serde_json::from_slice(json)?),
            Some(("persistentvolumeclaims", _)) => Self::Claim(serde_json::from_slice(json)?),
            Some(("persistentvolumes", _)) => Self::Volume(serde_json::from_slice(json)?),
            Some(("volumeattachments", _)) => Self::Attachment(serde_json::from_slice(json)?),
            _ => return Ok(None),
        }))
    }
}

pub struct Recorder {
    etcd: Client,
    changes: AbortOnDropHandle<Result<Vec<Change>>>,
}

impl Recorder {
    /// Records from the cluster's very first write, whenever it is started.
    pub async fn start(etcd: &Etcd) -> Result<Self> {
        let etcd = Client::connect(etcd.urls(), None).await?;
        let options = WatchOptions::new().with_prefix().with_prev_key().with_start_revision(1);
        let stream =
            etcd.watch_client().max_decoding_message_size(usize::MAX).watch(PREFIX, Some(options)).await?;
        Ok(Self { etcd, changes: AbortOnDropHandle::new(tokio::spawn(record(stream))) })
    }

    pub async fn finish(mut self) -> Result<Vec<Change>> {
        self.etcd.put(END, "", None).await?;
        self.changes.await?.context("cannot follow the apiserver's etcd")
    }
}

async fn record(mut stream: WatchStream) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    loop {
        let reply = stream.message().await?.context("the watch ended")?;
        ensure!(!reply.canceled(), "the watch was cancelled: {}", reply.cancel_reason());
        for event in reply.events() {
            let entry = event.kv().context("an event has no key")?;
            let (key, is_deletion) = (entry.key_str()?, event.event_type() == EventType::Delete);
            if key == END {
                return Ok(changes);
            }
            let stored =
                if is_deletion { event.prev_kv().context("a deletion has no object")? } else { entry };
            let object = Object::parse(key.trim_start_matches(PREFIX), stored.value());
            let object = object.with_context(|| format!("cannot read {key}"))?;
            changes.extend(object.map(|object| Change {
                revision: entry.mod_revision(),
                is_deletion,
                object,
            }));
        }
    }
}
