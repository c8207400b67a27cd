//! What a pod's claims ask for, whatever the node.

use bulkhead_runtime::Name;
use serde_json::{Map, Value};

use crate::devices::selectors::Program;
use crate::filter::attempt::Attempt;
use crate::views::devices::{Allocation, Request};
use crate::views::{ClaimName, DeviceClaim, DeviceClass};

/// The API's limits for one claim.
pub const MOST_DEVICES: usize = 32;
const MOST_CONSUMERS: usize = 256;

/// What rules out every node.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    /// Kube-scheduler says nothing of this, since it is the rule for a moment with claims from templates.
    #[error("a claim is not ready")]
    NoClaim,
    #[error("resourceclaim in use")]
    Full,
    #[error("resource claim {0} is in the process of being allocated")]
    BeingAllocated(Name),
    #[error("request {request}: device class {class} does not exist")]
    NoClass { request: Name, class: Name },
    #[error("resource claim {claim} uses {feature}, which Bulkhead's scheduler does not support")]
    Unsupported { claim: Name, feature: String },
    #[error("resource claim {0} cannot be decoded, and may hold any device")]
    Unreadable(Name),
    #[error("resource claim {0} exceeds the limit of {MOST_DEVICES} devices")]
    TooMany(Name),
    #[error("the last scheduler's allocations may still arrive")]
    LateWrites,
    #[error("resource claims need Kubernetes 1.34 or later with Bulkhead's scheduler")]
    OldServer,
}

pub struct Need<'a> {
    pub request: Name,
    pub class: &'a DeviceClass,
    /// The class's come first.
    pub selectors: Vec<Program>,
    /// `None` for all that there are.
    pub count: Option<usize>,
}

pub struct Unallocated<'a> {
    pub needs: Vec<Need<'a>>,
    pub config: Vec<Map<String, Value>>,
}

pub enum Standing<'a> {
    Allocated(&'a Allocation),
    Unallocated(Unallocated<'a>),
}

pub struct Demand<'a> {
    pub key: &'a Name,
    pub claim: &'a DeviceClaim,
    pub standing: Standing<'a>,
}

pub fn of_pod<'a>(attempt: Attempt<'a>) -> Result<Vec<Demand<'a>>, Obstacle> {
    let Attempt { pod, world, .. } = attempt;
    if !world.is_at_least(34) {
        return Err(Obstacle::OldServer);
    }
    let find = |name: &'a ClaimName| {
        let (ClaimName::Given(key) | ClaimName::Made(key)) = name else { return None };
        let claim = world.readable::<DeviceClaim>(key).filter(|claim| !claim.meta.is_deleting())?;
        (matches!(name, ClaimName::Given(_)) || claim.meta.is_controlled_by(&pod.meta))
            .then_some((key, claim))
    };
    let claims = pod.wishes().device_claims.iter().map(find).collect::<Option<Vec<_>>>();
    let mut demands = Vec::<Demand<'_>>::new();
    for (key, claim) in claims.ok_or(Obstacle::NoClaim)? {
        if demands.iter().all(|earlier| earlier.key != key) {
            demands.push(Demand { key, claim, standing: standing(key, claim, attempt)? });
        }
    }
    Ok(demands)
}

fn standing<'a>(key: &Name, claim: &'a DeviceClaim, attempt: Attempt<'a>) -> Result<Standing<'a>, Obstacle> {
    let Attempt { pod, world, .. } = attempt;
    if let Some(allocation) = &claim.status.allocation {
        let is_full = claim.status.reserved_for.len() >= MOST_CONSUMERS && !claim.is_reserved_for(&pod.meta);
        return match (is_full, allocation.has_binding_conditions()) {
            (true, _) => Err(Obstacle::Full),
            (_, true) => Err(unsupported(key, "bindingConditions")),
            _ => Ok(Standing::Allocated(allocation)),
        };
    }
    if attempt.pending_allocations().any(|promise| promise.claim == *key) {
        return Err(Obstacle::BeingAllocated(key.clone()));
    } else if world.late_writes_until().is_some() {
        return Err(Obstacle::LateWrites);
    } else if let Some(other) = world.unreadable::<DeviceClaim>().first() {
        return Err(Obstacle::Unreadable(other.name.clone()));
    }
    let wants = claim.wants().map_err(|_| unsupported(key, "a spec that cannot be decoded"))?;
    if let Some(field) = wants.beyond.first() {
        return Err(unsupported(key, field));
    }
    let needs = wants.requests.iter().map(|it| need(key, it, attempt)).collect::<Result<Vec<_>, _>>()?;
    if needs.iter().map(|need| need.count.unwrap_or(1)).fold(0, usize::saturating_add) > MOST_DEVICES {
        return Err(Obstacle::TooMany(key.clone()));
    }
    Ok(Standing::Unallocated(Unallocated { needs, config: wants.config }))
}

fn need<'a>(claim: &Name, request: &Request, attempt: Attempt<'a>) -> Result<Need<'a>, Obstacle> {
    let Request { name, exactly, beyond } = request;
    if let Some(field) = beyond.first().or(exactly.beyond.first()) {
        return Err(unsupported(claim, field));
    }
    let count = match exactly.allocation_mode.as_str() {
        "ExactCount" => Some(exactly.count),
        "All" => None,
        other => return Err(unsupported(claim, &format!("the allocationMode {other:?}"))),
    };
    let class = (attempt.world.readable::<DeviceClass>(&exactly.device_class_name)).ok_or_else(|| {
        Obstacle::NoClass { request: name.clone(), class: exactly.device_class_name.clone() }
    })?;
    let selectors = (class.spec.selectors.iter().chain(&exactly.selectors))
        .map(|selector| attempt.ledger.programs.compile(&selector.cel.as_ref()?.expression))
        .collect::<Option<_>>()
        .ok_or_else(|| unsupported(claim, "a selector that is too large or of an unknown form"))?;
    Ok(Need { request: name.clone(), class, selectors, count })
}

fn unsupported(claim: &Name, feature: &str) -> Obstacle {
    Obstacle::Unsupported { claim: claim.clone(), feature: feature.to_owned() }
}
