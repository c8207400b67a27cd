//! Counts what a namespace uses of a quota.

use bulkhead_runtime::{Feature, Halt, Requirement, View, World};
use bulkhead_views::quantity::Quantity;
use bulkhead_views::service::ServiceType;
use bulkhead_views::{Claim, Pod, Service};
use jiff::{SignedDuration, Timestamp};

use super::meter::{Meter, OF_CLASS, PodMeter};
use super::views::{Amounts, Quota};
use super::{devices, pods};
use crate::common::count;

/// How soon to look again at a kind that is not cached. If it turns out to be empty, no change will say so.
const WHILE_LISTING: SignedDuration = SignedDuration::from_millis(500);
const WHILE_BROKEN: SignedDuration = SignedDuration::from_secs(15);

#[derive(Default)]
pub struct Usage {
    /// What cannot be counted keeps its stored figure, if it has one.
    pub used: Amounts,
    /// How many objects were looked at.
    pub visited: usize,
    /// When the result may differ although no object has changed.
    pub changes_at: Option<Timestamp>,
    pub failure: Option<String>,
}

impl Usage {
    pub fn of(quota: &Quota, world: &World<'_>) -> Result<Self, Halt> {
        let (mut usage, scopes) = (Self::default(), quota.spec.scopes());
        let unreadable = [
            (Pod::KIND, world.unreadable::<Pod>()),
            (Claim::KIND, world.unreadable::<Claim>()),
            (Service::KIND, world.unreadable::<Service>()),
        ];
        for name in quota.spec.hard.keys() {
            let (meter, stored) = (Meter::of(name), quota.status.used.get(name).copied());
            let counted = meter.map(|meter| usage.read(meter, &scopes, world)).transpose()?.flatten();
            let mut amount = counted.or(stored);
            // Admission has charged for an object that cannot be read, and nothing tells how much.
            for (kind, objects) in
                unreadable.iter().filter(|(kind, _)| meter.is_some_and(|it| it.measures(*kind)))
            {
                if let Some(object) = objects.first() {
                    usage.failure = Some(format!("{} {} cannot be decoded", kind.name, object.name));
                    amount = amount.max(stored);
                }
            }
            usage.used.extend(amount.map(|amount| (name.clone(), amount)));
        }
        Ok(usage)
    }

    fn read(
        &mut self,
        meter: Meter<'_>,
        scopes: &[Requirement],
        world: &World<'_>,
    ) -> Result<Option<Quantity>, Halt> {
        let now = world.now();
        // Only pods and volume claims can be within a scope.
        let unscoped = |amount: i64| Quantity::from_units(if scopes.is_empty() { amount } else { 0 });
        let claims = |class: Option<&str>| {
            let mut claims = world.all::<Claim>();
            claims.retain(|claim| class.is_none_or(|class| claim.storage_class() == Some(class)));
            claims.retain(|claim| scopes.iter().all(|scope| claim_is_within(scope, claim)));
            claims
        };
        Ok(Some(match meter {
            Meter::Pods(meter) => {
                let mut pods = world.all::<Pod>();
                self.visited = self.visited.max(pods.len());
                pods.retain(|pod| scopes.iter().all(|scope| pods::is_within(scope, pod)));
                self.expect_change(
                    pods.iter().filter_map(|pod| pods::charged_until(pod)).filter(|end| *end > now).min(),
                );
                self.sum(pods, |pod| pods::charge(meter, pod, now))
            }
            Meter::Claims(class) => self.sum(claims(class), |_| Quantity::from_units(1)),
            Meter::Storage(class) => self.sum(claims(class), storage_of),
            Meter::NodePorts => self.sum(world.all(), |service| unscoped(node_ports_of(service).into())),
            Meter::LoadBalancers => {
                self.sum(world.all(), |service| unscoped(is_load_balancer(service).into()))
            }
            Meter::Devices(class) => match devices::requested(class, world)? {
                Ok(devices) => unscoped(devices),
                Err(error) => {
                    self.failure = Some(format!("cannot list resource claims: {error}"));
                    return Ok(None);
                }
            },
            Meter::Extended(resource) => {
                let has_classes = world.has(Feature::ExtendedResources);
                if resource.starts_with(OF_CLASS) && !has_classes {
                    return Ok(None);
                }
                let by_pods = self.read(Meter::Pods(PodMeter::Requests(resource)), scopes, world)?;
                match has_classes.then(|| devices::beyond_pods(resource, world)).transpose()?.unwrap_or(Ok(0))
                {
                    Ok(0) => return Ok(by_pods),
                    Ok(devices) => by_pods.unwrap_or_default() + unscoped(devices),
                    Err(error) => {
                        self.failure =
                            Some(format!("cannot list resource claims and their classes: {error}"));
                        return Ok(None);
                    }
                }
            }
            Meter::Objects { group, plural } => {
                return Ok(self.count_objects(group, plural, world).map(unscoped));
            }
        }))
    }

    fn count_objects(&mut self, group: &str, plural: &str, world: &World<'_>) -> Option<i64> {
        let resource = world.catalog().find_plural(group, plural).filter(|resource| {
            resource.kind.namespaced
                && resource.is_watched()
                && resource.supports("create")
                && resource.supports("delete")
        })?;
        let objects = world.metadata(resource.kind);
        if objects.is_none() {
            let pause = if world.is_being_listed(resource.kind) { WHILE_LISTING } else { WHILE_BROKEN };
            self.expect_change(Some(world.now() + pause));
        }
        objects?.all().len().try_into().ok()
    }

    fn sum<T>(&mut self, objects: Vec<&T>, amount: impl Fn(&T) -> Quantity) -> Quantity {
        self.visited = self.visited.max(objects.len());
        objects.into_iter().fold(Quantity::default(), |sum, object| sum + amount(object))
    }

    fn expect_change(&mut self, time: Option<Timestamp>) {
        self.changes_at = self.changes_at.into_iter().chain(time).min();
    }
}

/// In whole bytes. A volume that was grown stays charged if the request is then lowered.
pub fn storage_of(claim: &Claim) -> Quantity {
    let requested = claim.spec.resources.requests.get("storage").copied().unwrap_or_default();
    claim
        .status
        .allocated_resources
        .get("storage")
        .filter(|it| *it > requested)
        .unwrap_or(requested)
        .rounded_up()
}

fn claim_is_within(scope: &Requirement, claim: &Claim) -> bool {
    let classes = claim.attribute_classes();
    scope.key == "VolumeAttributesClass"
        && if classes.is_empty() {
            scope.admits(None)
        } else {
            classes.iter().any(|class| scope.admits(Some(class)))
        }
}

pub fn is_load_balancer(service: &Service) -> bool {
    service.spec.service_type == ServiceType::LoadBalancer
}

pub fn node_ports_of(service: &Service) -> i32 {
    let ports = service.spec.ports.iter();
    match service.spec.service_type {
        ServiceType::LoadBalancer if service.spec.allocate_load_balancer_node_ports == Some(false) => {
            count(ports.filter(|port| port.node_port != 0))
        }
        ServiceType::LoadBalancer | ServiceType::NodePort => count(ports),
        ServiceType::ClusterIP | ServiceType::ExternalName => 0,
    }
}
