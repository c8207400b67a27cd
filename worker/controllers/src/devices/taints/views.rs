//! Where the taints of devices come from.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, View};
use bulkhead_views::conditions::Conditions;
use bulkhead_views::devices::{DeviceSelector, Pool, RESOURCE_SLICES};
use bulkhead_views::taints::{NO_EXECUTE, Taint};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::common::served::AnyVersion;
use crate::devices::view::Device;

pub const RULES: AnyVersion = AnyVersion { group: "resource.k8s.io", plural: "devicetaintrules" };

/// A cached one has only its tainted devices.
#[derive(Deserialize)]
pub struct Slice {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: SliceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SliceSpec {
    pub driver: Name,
    pub pool: Pool,
    pub devices: Vec<Published>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Published {
    pub name: Name,
    pub taints: Vec<Taint>,
}

impl View for Slice {
    const KIND: Kind = RESOURCE_SLICES;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.spec.devices.retain(|device| !device.taints.is_empty());
        self.spec.devices.shrink_to_fit();
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![Pool::index(&self.spec.driver, &self.spec.pool.name)]
    }
}

impl Slice {
    pub fn has_taints(&self) -> bool {
        !self.spec.devices.is_empty()
    }
}

#[derive(Deserialize)]
pub struct Rule {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: RuleSpec,
    #[serde(default)]
    pub status: RuleStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleSpec {
    device_selector: Option<DeviceSelector>,
    pub taint: Taint,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RuleStatus {
    pub conditions: Conditions,
}

impl Rule {
    /// A selector that cannot be read in full selects nothing.
    pub fn selects(&self, driver: &str, pool: &str, device: &str) -> bool {
        let selector = self.spec.device_selector.as_ref();
        selector.is_some_and(|it| it.is_understood() && it.may_select(driver, pool, device))
    }

    pub fn is_understood(&self) -> bool {
        self.spec.device_selector.as_ref().is_none_or(DeviceSelector::is_understood)
    }
}

/// When the users of a device must leave for this taint, if ever.
pub fn deadline(taint: &Taint, device: &Device) -> Option<Timestamp> {
    let added = taint.time_added.filter(|_| taint.effect == NO_EXECUTE)?;
    let limits =
        device.tolerations.iter().filter(|it| it.may_tolerate(taint)).map(|it| it.toleration_seconds);
    let seconds = limits.collect::<Option<Vec<_>>>()?.into_iter().min().unwrap_or(0);
    added.checked_add(SignedDuration::from_secs(seconds.max(0))).ok()
}
