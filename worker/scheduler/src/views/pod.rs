//! Pods that have not finished. A bound one keeps only what it means to others.

use std::sync::Arc;

use bulkhead_runtime::{Labels, Meta, Name, Remains, Target, View, any_time, qualified};
use bulkhead_views::conditions::{Condition, Conditions, DISRUPTION_TARGET};
use bulkhead_views::pod::Phase;
use bulkhead_views::resources::{ResourceList, Resources};
use bulkhead_views::taints::Toleration;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::mounts::{Mount, StoredVolume};
use super::requests::{Container, ContainerStatus, HostPort, Sizing};
use super::rules::{Affinity, NodeRules, Rule, SpreadConstraint};
use crate::amounts::Amounts;

/// The snapshot shares the facts with the cache.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Pod(pub Arc<PodFacts>);

impl std::ops::Deref for Pod {
    type Target = PodFacts;

    fn deref(&self) -> &PodFacts {
        &self.0
    }
}

duty_view! {
    Pod, bulkhead_views::Pod::KIND,
    const PROTOBUF: bool = true;
    const UNREAD: &[&str] = <bulkhead_views::Pod as View>::UNREAD;

    const FIELD_SELECTOR: Option<&'static str> = Some("status.phase!=Succeeded,status.phase!=Failed");

    fn belongs(&self) -> bool {
        !self.is_finished
    }

    fn salvage(meta: &Meta, remains: impl Remains) -> Option<Self> {
        let Outline { spec: Whereabouts { node_name, scheduler_name }, status: Progress { phase } } = remains.read()?;
        // At the highest priority, it is nobody's victim.
        let spec = Spec { node_name, scheduler_name, priority: i32::MAX, ..Spec::default() };
        let stored = Stored { metadata: meta.clone(), spec, status: Status { phase, ..Status::default() } };
        Some(Self(Arc::new(PodFacts { is_unreadable: true, ..stored.into() })))
    }
}

#[derive(Deserialize)]
#[serde(from = "Stored")]
pub struct PodFacts {
    pub meta: Meta,
    /// `namespace/name`.
    pub key: Name,
    /// Empty until it is bound.
    pub node: Name,
    pub priority: i32,
    pub started: Option<Timestamp>,
    pub requests: Amounts,
    /// For scores, in which a container without requests does not come free.
    pub padded_requests: Amounts,
    pub host_ports: Box<[HostPort]>,
    pub mounts: Box<[Mount]>,
    /// Its affinities to other pods.
    pub rules: Box<[Rule]>,
    /// It is terminating to make room for another.
    pub is_preempted: bool,
    is_finished: bool,
    /// Only its node and its scheduler are known, and not what it takes there.
    pub is_unreadable: bool,
    /// `None` once it is bound.
    pub wishes: Option<Box<Wishes>>,
}

/// What matters only until a pod is bound.
#[derive(Default)]
pub struct Wishes {
    pub scheduler: Name,
    pub is_gated: bool,
    pub device_claims: Box<[ClaimName]>,
    pub never_preempts: bool,
    pub node_selector: Labels,
    pub node_rules: NodeRules,
    pub tolerations: Box<[Toleration]>,
    pub spread: Box<[SpreadConstraint]>,
    /// One for each container.
    pub images: Box<[Name]>,
    pub nominated_node: Name,
    /// Its PodScheduled condition.
    pub report: Option<Condition>,
}

/// One of a pod's ResourceClaims, as `namespace/name`.
#[derive(PartialEq)]
pub enum ClaimName {
    Given(Name),
    /// From a template, for this pod alone.
    Made(Name),
    NotMadeYet,
}

impl PodFacts {
    /// None at all, if it is bound.
    pub fn wishes(&self) -> &Wishes {
        static NONE: std::sync::LazyLock<Wishes> = std::sync::LazyLock::new(Wishes::default);
        self.wishes.as_deref().unwrap_or(&NONE)
    }

    pub fn target(&self) -> Target {
        Target::new(Pod::KIND, &self.meta)
    }

    /// By its selector and its required node affinity.
    pub fn accepts(&self, node: &Meta) -> bool {
        let Wishes { node_selector, node_rules, .. } = self.wishes();
        node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value)) && node_rules.admit(node)
    }

    /// As `namespace/name`.
    pub fn claims(&self) -> impl Iterator<Item = &Name> {
        self.mounts.iter().filter_map(|mount| match mount {
            Mount::Claim { key, .. } => Some(key),
            Mount::Disk(_) => None,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Name,
    scheduler_name: Name,
    priority: i32,
    preemption_policy: Name,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: ResourceList,
    volumes: Vec<StoredVolume>,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Box<[Toleration]>,
    topology_spread_constraints: Box<[SpreadConstraint]>,
    scheduling_gates: Vec<IgnoredAny>,
    resource_claims: Vec<ClaimEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimEntry {
    name: Name,
    resource_claim_name: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    #[serde(default, deserialize_with = "any_time")]
    start_time: Option<Timestamp>,
    nominated_node_name: Name,
    resource_claim_statuses: Vec<ClaimEntry>,
    conditions: Conditions,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

/// What is still read of a pod that cannot be decoded as a whole.
#[derive(Deserialize)]
struct Outline {
    spec: Whereabouts,
    #[serde(default)]
    status: Progress,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Whereabouts {
    node_name: Name,
    scheduler_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Progress {
    phase: Phase,
}

impl From<Stored> for PodFacts {
    fn from(Stored { metadata: mut meta, spec, status }: Stored) -> Self {
        meta.annotations.retain(|_| false);
        let has_reason =
            |name, reason| status.conditions.get(name).is_some_and(|it| it.is_true() && it.reason == reason);
        let sizing = Sizing {
            init_containers: &spec.init_containers,
            containers: &spec.containers,
            statuses: [&status.container_statuses, &status.init_container_statuses],
            own: &spec.resources.requests,
            overhead: &spec.overhead,
            is_resize_infeasible: has_reason("PodResizePending", "Infeasible"),
        };
        let (node_rules, rules) = spec.affinity.split(&meta.namespace);
        let claim_name = |entry: &ClaimEntry| {
            let key = |name: &Name| qualified(&meta.namespace, name);
            let made = status.resource_claim_statuses.iter().find(|made| made.name == entry.name);
            match (&entry.resource_claim_name, made) {
                (Some(name), _) => Some(ClaimName::Given(key(name))),
                // A status without a name says that no claim is needed.
                (None, Some(made)) => made.resource_claim_name.as_ref().map(key).map(ClaimName::Made),
                (None, None) => Some(ClaimName::NotMadeYet),
            }
        };
        let wishes = spec.node_name.is_empty().then(|| Wishes {
            scheduler: spec.scheduler_name,
            is_gated: !spec.scheduling_gates.is_empty(),
            device_claims: spec.resource_claims.iter().filter_map(claim_name).collect(),
            never_preempts: spec.preemption_policy == "Never",
            node_selector: spec.node_selector,
            node_rules,
            tolerations: spec.tolerations,
            spread: spec.topology_spread_constraints,
            images: spec
                .init_containers
                .iter()
                .chain(&spec.containers)
                .map(Container::tagged_image)
                .collect(),
            nominated_node: status.nominated_node_name,
            report: status.conditions.get("PodScheduled").cloned(),
        });
        Self {
            key: qualified(&meta.namespace, &meta.name),
            node: spec.node_name,
            priority: spec.priority,
            started: status.start_time,
            requests: sizing.requests(),
            padded_requests: sizing.padded_requests(),
            host_ports: sizing.host_ports(),
            mounts: spec.volumes.into_iter().filter_map(|volume| volume.into_mount(&meta)).collect(),
            rules,
            is_preempted: meta.is_deleting() && has_reason(DISRUPTION_TARGET, "PreemptionByScheduler"),
            is_finished: matches!(status.phase, Phase::Succeeded | Phase::Failed),
            is_unreadable: false,
            wishes: wishes.map(Box::new),
            meta,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_reads_nothing_that_a_relay_leaves_out() {
        bulkhead_runtime::testing::assert_skips_unread::<super::Pod>();
    }
}
