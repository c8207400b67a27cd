//! Nodes as a cloud sees them. This view is apart from the others, so that it costs nothing without a provider.

use bulkhead_proto::provider as api;
use bulkhead_runtime::{Kind, Meta, Name, View};
use bulkhead_views::conditions::Truth;
use bulkhead_views::taints::Taint;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// The kubelet's `--node-ip`.
pub const PROVIDED_IPS: &str = "alpha.kubernetes.io/provided-node-ip";
pub const NETWORK_UNAVAILABLE: &str = "NetworkUnavailable";
pub const ROUTE_CREATED: &str = "RouteCreated";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CloudNode {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub taints: Box<[Taint]>,
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Box<[Name]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub addresses: Box<[Address]>,
    conditions: Box<[Condition]>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(rename = "type")]
    pub kind: Name,
    pub address: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    name: Name,
    status: Truth,
    reason: Name,
}

impl View for CloudNode {
    const KIND: Kind = bulkhead_views::Node::KIND;
    const PROTOBUF: bool = true;
    const UNREAD: &[&str] = bulkhead_views::Node::UNREAD;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| key == PROVIDED_IPS);
    }
}

impl CloudNode {
    pub fn is_uninitialized(&self) -> bool {
        self.has_taint(UNINITIALIZED)
    }

    /// As a provider is told of it.
    pub fn described(&self) -> api::Node {
        let address = |Address { kind, address }: &Address| api::NodeAddress {
            r#type: kind.to_string(),
            address: address.to_string(),
        };
        api::Node {
            name: self.meta.name.to_string(),
            provider_id: self.spec.provider_id.clone(),
            addresses: self.status.addresses.iter().map(address).collect(),
            labels: self.meta.labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        }
    }

    /// The strategic patch of the status that keeps pods away until the route controller has been there.
    pub fn waiting_for_routes(&self, now: Timestamp) -> Option<Value> {
        let is_settled = self
            .condition(NETWORK_UNAVAILABLE)
            .is_some_and(|held| held.status == Truth::True || held.reason == ROUTE_CREATED);
        (!is_settled)
            .then(|| network_condition(Truth::True, "NodeInitialization", "Waiting for cloud routes", now))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == key)
    }

    pub fn taints_without(&self, key: &str) -> Vec<Taint> {
        self.spec.taints.iter().filter(|taint| taint.key != key).cloned().collect()
    }

    pub fn is_ready(&self) -> bool {
        self.status_of("Ready") == Some(Truth::True)
    }

    pub fn status_of(&self, condition: &str) -> Option<Truth> {
        self.condition(condition).map(|condition| condition.status)
    }

    /// Names the machine, for the key of a call about it.
    pub fn identity(&self) -> String {
        format!("{} {}", self.meta.uid, self.spec.provider_id)
    }

    fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.name == name)
    }
}

pub fn network_condition(unavailable: Truth, reason: &str, message: &str, now: Timestamp) -> Value {
    json!({"status": {"conditions": [{
        "type": NETWORK_UNAVAILABLE, "status": unavailable, "reason": reason, "message": message,
        "lastTransitionTime": now, "lastHeartbeatTime": now,
    }]}})
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_reads_nothing_that_a_relay_leaves_out() {
        bulkhead_runtime::testing::assert_skips_unread::<super::CloudNode>();
    }
}
