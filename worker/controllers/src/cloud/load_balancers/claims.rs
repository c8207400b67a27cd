//! The record of who has an address: an IPAddress object, named after it. The apiserver allows one object per name,
//! so no two Services can have one address, whichever workers ask and however late their requests land.

use std::net::IpAddr;

use bulkhead_runtime::{
    Change, Controller, IndexKey, Keys, Kind, Meta, Name, Outcome, Plan, Reach, Scope, View, World, Write,
    qualified,
};
use bulkhead_views::service::ServiceType;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::service::Service;

const MANAGED_BY: &str = "ipaddress.kubernetes.io/managed-by";
const MANAGER: &str = "static.bulkhead.internal";
const SERVICE_UID: &str = "bulkhead.internal/service-uid";
const RENEWED: &str = "bulkhead.internal/renewed";
const DUTY: &str = "load-balancer-addresses";

/// Others' IPAddresses, such as cluster IPs, are cached too: they are taken as well.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    parent_ref: Parent,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Parent {
    namespace: Name,
    name: Name,
}

impl View for Claim {
    const KIND: Kind = Kind::cluster_scoped("networking.k8s.io", "v1", "IPAddress", "ipaddresses");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.holder().map(Self::held_by).into_iter().collect()
    }
}

impl Claim {
    pub fn held_by(service_uid: &str) -> IndexKey {
        IndexKey::new("holder", service_uid)
    }

    /// The Service's UID, if the claim is one of ours.
    fn holder(&self) -> Option<&str> {
        self.meta.labels.get(SERVICE_UID).filter(|_| self.meta.labels.get(MANAGED_BY) == Some(MANAGER))
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.meta.name.parse().ok()
    }

    pub fn create(address: IpAddr, service: &Meta) -> Write {
        let claim = json!({
            "metadata": {"name": address, "labels": {MANAGED_BY: MANAGER, SERVICE_UID: service.uid}},
            "spec": {"parentRef": {"resource": "services", "namespace": service.namespace, "name": service.name}},
        });
        Write::create(Self::KIND, "", claim)
    }

    /// Proves that the claim still exists, and voids any [release](Self::release) that is on its way.
    pub fn renew(&self, now: Timestamp) -> Write {
        Write::patch(self, json!({"metadata": {"annotations": {RENEWED: now}}}))
    }

    pub fn release(&self) -> Write {
        Write::delete_if_unchanged(self)
    }
}

pub fn matters(change: &Change<'_, Claim>) -> bool {
    change.new.is_none() || change.sides().any(|claim| claim.holder().is_some())
}

/// Wakes the claim's Service and, if an address has come free, those that may be waiting for one.
pub fn wake(change: &Change<'_, Claim>, world: &World<'_>, keys: &mut Keys) {
    for parent in change
        .sides()
        .map(|claim| &claim.spec.parent_ref)
        .filter(|parent| parent.namespace == world.namespace())
    {
        keys.add(&parent.name);
    }
    if change.new.is_none() {
        let may_wait = |service: &&Service| {
            service.ingress().len() < service.spec.ip_families.len() || !service.spec.requested_ip.is_empty()
        };
        keys.add_all(world.indexed::<Service>(Service::wanting()).into_iter().filter(may_wait));
    }
}

/// The Services of all namespaces that may hold a claim.
#[derive(Deserialize)]
pub struct Holder {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    spec: HolderSpec,
}

#[derive(Default, Deserialize)]
struct HolderSpec {
    #[serde(default, rename = "type")]
    service_type: ServiceType,
}

impl View for Holder {
    const KIND: Kind = Service::KIND;
    const REACH: Reach = Reach::Duty(DUTY);
    const FIELD_SELECTOR: Option<&'static str> = Some("spec.type=LoadBalancer");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        self.spec.service_type == ServiceType::LoadBalancer
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}

/// Releases the claims of Services that are gone: a finalizer was taken off by hand, or a create landed late.
pub fn sweeper(name: &'static str) -> Controller {
    Controller::new(name, Scope::Duty(DUTY), sweep)
        .seeded_by::<Claim>(|change, _, keys| {
            keys.add_all(change.new.filter(|claim| claim.holder().is_some()))
        })
        .watches::<Holder>(|change, world, keys| {
            if let Some(old) = change.old.filter(|_| change.alters(|service| &service.meta.uid)) {
                keys.add_all(world.indexed::<Claim>(Claim::held_by(old.meta.uid.as_str())));
            }
        })
        .may(&["delete"], Claim::KIND)
}

fn sweep(address: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some((claim, uid)) = world.get::<Claim>(address).and_then(|claim| Some((claim, claim.holder()?)))
    else {
        return Ok(plan);
    };
    let Parent { namespace, name } = &claim.spec.parent_ref;
    if world
        .get::<Holder>(&qualified(namespace, name))
        .is_some_and(|service| service.meta.uid.as_str() == uid)
    {
        return Ok(plan);
    }
    match world.live_metadata(Service::KIND, namespace, name)? {
        // It has changed its type, and its own shard is about to release the claim.
        Some(service) if service.uid.as_str() == uid => {
            plan.wake_at(world.now() + jiff::SignedDuration::from_mins(1))
        }
        _ => plan.write(claim.release()),
    }
    Ok(plan)
}
