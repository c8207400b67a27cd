//! ResourceClaims, and the classes and slices that their devices come from.

use std::collections::BTreeMap;

use bulkhead_runtime::{IndexKey, Kind, Meta, Name};
use bulkhead_views::devices::{Consumer, DeviceSelector, Pool, RESOURCE_CLAIMS, RESOURCE_SLICES};
use bulkhead_views::node_affinity::Terms;
use bulkhead_views::quantity::Quantity;
use bulkhead_views::taints::Taint;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const GROUP: &str = "resource.k8s.io";

/// The fields that no other field of a struct takes: features that are not built here.
#[derive(Default, Deserialize)]
pub struct Beyond(Map<String, Value>);

impl Beyond {
    pub fn first(&self) -> Option<&str> {
        let is_set = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
        self.0.iter().find(|(_, value)| is_set(value)).map(|(field, _)| field.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceId {
    pub driver: Name,
    pub pool: Name,
    pub device: Name,
}

#[derive(Deserialize)]
pub struct DeviceClaim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    /// Read only to allocate it, so that whatever a tenant puts here, its devices are still known to be taken.
    spec: Box<RawValue>,
    #[serde(default)]
    pub status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub allocation: Option<Allocation>,
    pub reserved_for: Vec<Consumer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocation {
    devices: Allocated,
    node_selector: Option<Terms>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocated {
    results: Vec<AllocatedDevice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AllocatedDevice {
    #[serde(flatten)]
    id: DeviceId,
    /// Such a use leaves the device free for others.
    admin_access: bool,
    binding_conditions: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wants {
    pub requests: Vec<Request>,
    pub config: Vec<Map<String, Value>>,
    #[serde(flatten)]
    pub beyond: Beyond,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    pub name: Name,
    pub exactly: Exactly,
    #[serde(flatten)]
    pub beyond: Beyond,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exactly {
    pub device_class_name: Name,
    pub selectors: Vec<Selector>,
    pub allocation_mode: Name,
    pub count: usize,
    #[serde(flatten)]
    pub beyond: Beyond,
}

#[derive(Deserialize)]
pub struct Selector {
    pub cel: Option<Expression>,
}

#[derive(Deserialize)]
pub struct Expression {
    pub expression: String,
}

duty_view! {
    DeviceClaim, RESOURCE_CLAIMS,
    const MAY_BE_UNSERVED: bool = true;

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let results = self.status.allocation.iter().flat_map(|allocation| &allocation.devices.results);
        results.filter(|result| !result.admin_access).map(|result| Self::holding(&result.id)).collect()
    }
}

impl DeviceClaim {
    pub fn holding(DeviceId { driver, pool, device }: &DeviceId) -> IndexKey {
        IndexKey::new("device", &format!("{driver}/{pool}/{device}"))
    }

    pub fn wants(&self) -> serde_json::Result<Wants> {
        #[derive(Deserialize)]
        struct Spec {
            #[serde(default)]
            devices: Wants,
        }
        serde_json::from_str(self.spec.get()).map(|spec: Spec| spec.devices)
    }

    pub fn is_reserved_for(&self, pod: &Meta) -> bool {
        self.status.reserved_for.iter().any(|consumer| consumer.uid == pod.uid)
    }
}

impl Allocation {
    pub fn is_usable_on(&self, node: &Meta) -> bool {
        self.node_selector.as_ref().is_none_or(|terms| terms.admit(node))
    }

    pub fn has_binding_conditions(&self) -> bool {
        self.devices.results.iter().any(|result| !result.binding_conditions.is_empty())
    }
}

#[derive(Deserialize)]
pub struct DeviceClass {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassSpec {
    pub selectors: Vec<Selector>,
    pub config: Vec<Map<String, Value>>,
}

duty_view! {
    DeviceClass, Kind::cluster_scoped(GROUP, "v1", "DeviceClass", "deviceclasses"),
    const MAY_BE_UNSERVED: bool = true;
}

#[derive(Deserialize)]
pub struct Slice {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: SliceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceSpec {
    pub driver: Name,
    pub pool: Pool,
    /// Empty if several nodes reach it.
    pub node_name: Name,
    pub node_selector: Option<Value>,
    pub devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Device {
    pub name: Name,
    pub attributes: BTreeMap<Name, Attribute>,
    pub capacity: BTreeMap<Name, DeviceCapacity>,
    pub taints: Vec<Taint>,
    #[serde(flatten)]
    pub beyond: Beyond,
}

#[derive(Deserialize)]
pub struct Attribute {
    pub int: Option<i64>,
    pub bool: Option<bool>,
    pub string: Option<Name>,
    pub version: Option<Name>,
}

#[derive(Deserialize)]
pub struct DeviceCapacity {
    pub value: Quantity,
}

duty_view! {
    Slice, RESOURCE_SLICES,
    const MAY_BE_UNSERVED: bool = true;

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![Self::on_node(&self.spec.node_name), Pool::index(&self.spec.driver, &self.spec.pool.name)]
    }
}

impl Slice {
    pub fn on_node(node: &str) -> IndexKey {
        IndexKey::new("node", node)
    }
}

#[derive(Deserialize)]
pub struct TaintRule {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: RuleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleSpec {
    pub device_selector: Option<DeviceSelector>,
    pub taint: Taint,
}

duty_view! {
    TaintRule, Kind::cluster_scoped(GROUP, "v1", "DeviceTaintRule", "devicetaintrules"),
    const MAY_BE_UNSERVED: bool = true;
}
