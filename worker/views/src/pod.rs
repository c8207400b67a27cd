//! Pods. They outnumber everything else, so each field here must earn its memory.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Shared, View, any_time};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::conditions::Truth;
use crate::ip::LenientIp;
use crate::pod_affinity::AffinitySummary;
use crate::pod_conditions::{Condition, Conditions};
use crate::pod_volumes::{ClaimVolume, claim_volumes};
use crate::resources::{ResourceList, Resources};
use crate::taints::Toleration;

pub const NODE_MISSING_SINCE: &str = "bulkhead.internal/node-missing-since";
pub const EVICTION_COUNTDOWN: &str = "bulkhead.internal/eviction-countdown";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const INDEX_IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

/// The finalizer of a pod that its Job has yet to count.
pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// The annotations that controllers read.
const KEPT_ANNOTATIONS: &[&str] = &[
    NODE_MISSING_SINCE,
    EVICTION_COUNTDOWN,
    DELETION_COST,
    COMPLETION_INDEX,
    INDEX_FAILURES,
    INDEX_IGNORED_FAILURES,
];

#[derive(Debug, Deserialize)]
pub struct Pod {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Empty until the pod is scheduled.
    pub node_name: Name,
    pub hostname: Option<Box<str>>,
    pub subdomain: Option<Box<str>>,
    pub containers: Shared<Container>,
    pub init_containers: Shared<Container>,
    /// Only those that are backed by claims.
    #[serde(deserialize_with = "claim_volumes")]
    pub volumes: Box<[ClaimVolume]>,
    pub tolerations: Shared<Toleration>,
    /// For the pod as a whole. What it names replaces the containers' sum.
    pub resources: Option<Box<Resources>>,
    pub overhead: ResourceList,
    pub active_deadline_seconds: Option<i64>,
    pub priority_class_name: Option<Box<str>>,
    pub affinity: AffinitySummary,
    pub resource_claims: Box<[ResourceClaimEntry]>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Name,
    pub ports: Box<[ContainerPort]>,
    pub restart_policy: Option<RestartPolicy>,
    pub resources: Resources,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub name: Name,
    pub protocol: Name,
    pub container_port: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    #[serde(default, deserialize_with = "any_time")]
    pub start_time: Option<Timestamp>,
    #[serde(rename = "podIPs")]
    pub pod_ips: Box<[PodIp]>,
    pub conditions: Conditions,
    pub container_statuses: Shared<ContainerStatus>,
    pub init_container_statuses: Shared<ContainerStatus>,
    ephemeral_container_statuses: Option<IgnoredAny>,
    pub resource_claim_statuses: Box<[ResourceClaimEntry]>,
}

/// In the spec it names a claim or a template; in the status, the claim that was made from the template, if one
/// is needed.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceClaimEntry {
    pub name: Name,
    pub resource_claim_name: Option<Name>,
    pub resource_claim_template_name: Option<Name>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodIp {
    ip: LenientIp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Name,
    pub restart_count: i32,
    /// What the container runs with.
    pub resources: Option<Box<Resources>>,
    pub state: ContainerState,
    last_state: LastState,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub terminated: Option<Exit>,
    running: Option<Unread>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct LastState {
    terminated: Option<Unread>,
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
struct Unread {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: i32,
    #[serde(default, deserialize_with = "any_time")]
    pub finished_at: Option<Timestamp>,
}

impl View for Pod {
    const KIND: Kind = Kind::namespaced("", "v1", "Pod", "pods");
    const INDEX_LABELS: bool = true;
    const PROTOBUF: bool = true;
    const UNREAD: &[&str] = &[
        "spec.containers[]: command args env envFrom volumeMounts securityContext lifecycle imagePullPolicy",
        "spec.containers[]: livenessProbe readinessProbe startupProbe terminationMessagePath terminationMessagePolicy",
        "spec.initContainers[]: command args env envFrom volumeMounts securityContext",
        "spec.volumes[]: projected configMap secret downwardAPI",
        "spec: dnsPolicy serviceAccount serviceAccountName securityContext imagePullSecrets enableServiceLinks",
        "status: hostIP hostIPs podIP qosClass",
        "status.containerStatuses[]: image imageID containerID volumeMounts user ready started",
        "status.initContainerStatuses[]: image imageID containerID volumeMounts user",
    ];

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| KEPT_ANNOTATIONS.contains(&key));
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let controller = self.meta.controller().map_or("", |owner| &owner.name);
        let tracked = self.meta.has_finalizer(JOB_TRACKING).then(|| Self::tracked_for(controller));
        let place = self.node().map(Self::on_node).or_else(|| self.target_node().map(Self::awaiting_node));
        let claims = self.claims().map(|claim| Self::with_claim(&claim));
        let devices = self.resource_claims().map(|name| Self::with_resource_claim(name));
        place.into_iter().chain(tracked).chain(claims).chain(devices).collect()
    }
}

impl Pod {
    /// The index of the pods that are bound to a node.
    pub fn on_node(node: &str) -> IndexKey {
        IndexKey::new("node", node)
    }

    /// The index of the pods with [`JOB_TRACKING`], by the name of their controller; empty if they have none.
    pub fn tracked_for(controller: &str) -> IndexKey {
        IndexKey::new("tracked", controller)
    }

    /// The index of the pods that are pinned to a node and not bound yet.
    pub fn awaiting_node(node: &str) -> IndexKey {
        IndexKey::new("awaited node", node)
    }

    /// The index of the pods that name a ResourceClaim.
    pub fn with_resource_claim(claim: &str) -> IndexKey {
        IndexKey::new("resource claim", claim)
    }

    pub fn resource_claims(&self) -> impl Iterator<Item = &Name> {
        self.spec
            .resource_claims
            .iter()
            .chain(&self.status.resource_claim_statuses)
            .filter_map(|entry| entry.resource_claim_name.as_ref())
    }

    /// The node that it is bound or pinned to.
    pub fn target_node(&self) -> Option<&str> {
        self.node().or(self.spec.affinity.pinned_node.as_deref())
    }

    pub fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|node| !node.is_empty())
    }

    /// At most one of each family.
    pub fn ips(&self) -> impl Iterator<Item = std::net::IpAddr> {
        self.status.pod_ips.iter().filter_map(|entry| entry.ip.0)
    }

    /// It has succeeded or failed, and will not run again.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// It is neither finished nor being deleted.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.meta.is_deleting()
    }

    /// None of its containers has ever run, init and debugging containers included.
    pub fn has_never_started(&self) -> bool {
        let has_run = |container: &ContainerStatus| {
            container.state.running.is_some()
                || container.state.terminated.is_some()
                || container.last_state.terminated.is_some()
                || container.restart_count > 0
        };
        let status = &self.status;
        status.phase == Phase::Pending
            && status.ephemeral_container_statuses.is_none()
            && !status.container_statuses.iter().chain(&status.init_container_statuses).any(has_run)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.all.iter().find(|condition| condition.name == name)
    }

    /// Its node can never grant the resources that its spec now asks for.
    pub fn is_resize_infeasible(&self) -> bool {
        self.condition("PodResizePending").is_some_and(|pending| pending.reason == "Infeasible")
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == Truth::True)
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        self.status.conditions.ready_changed.filter(|_| self.is_ready())
    }

    /// When a ready pod has been so for long enough. `None` if it is not ready, or does not say since when.
    pub fn available_at(&self, min_ready_seconds: i32) -> Option<Timestamp> {
        match min_ready_seconds {
            0 => self.is_ready().then_some(Timestamp::MIN),
            seconds => self.ready_since()?.checked_add(SignedDuration::from_secs(seconds.into())).ok(),
        }
    }

    pub fn is_available(&self, min_ready_seconds: i32, now: Timestamp) -> bool {
        self.available_at(min_ready_seconds).is_some_and(|time| time <= now)
    }

    /// The init containers that keep running beside the others.
    pub fn sidecars(&self) -> impl Iterator<Item = &Container> {
        self.spec
            .init_containers
            .iter()
            .filter(|container| container.restart_policy == Some(RestartPolicy::Always))
    }
}

/// When the next of these pods becomes available, which no change will announce.
pub fn next_available(pods: &[&Pod], min_ready_seconds: i32, now: Timestamp) -> Option<Timestamp> {
    pods.iter().filter_map(|pod| pod.available_at(min_ready_seconds)).filter(|time| *time > now).min()
}

impl Pod {
    /// The index of the pods whose volumes name a claim.
    pub fn with_claim(claim: &str) -> IndexKey {
        IndexKey::new("claim", claim)
    }

    pub fn claims(&self) -> impl Iterator<Item = Name> {
        self.spec.volumes.iter().map(|volume| volume.claim_name(&self.meta))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_reads_nothing_that_a_relay_leaves_out() {
        bulkhead_runtime::testing::assert_skips_unread::<super::Pod>();
    }
}
