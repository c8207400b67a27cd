//! Says in a DeviceTaintRule's status how many pods it evicts, or would.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_runtime::{Event, Feature, Halt, Outcome, Plan, Query, Target, View, World, Write};
use bulkhead_views::conditions::Condition;
use bulkhead_views::taints::{NO_EXECUTE, Taint};
use jiff::SignedDuration;
use serde_json::json;

use super::views::{RULES, Rule, Slice, deadline};
use crate::common::served;
use crate::devices::view::{Device, ResourceClaim};

const IN_PROGRESS: &str = "EvictionInProgress";

/// A count lists the claims of the whole cluster.
const RECOUNT_AFTER: SignedDuration = SignedDuration::from_secs(20);

pub fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some(resource) = RULES.served(world).filter(|_| world.has(Feature::DeviceTaints)) else {
        return Ok(plan);
    };
    let rule: Rule = match world.ask(Query::object(resource.kind, "", name))? {
        Err(error) if error.is_not_found() => return Ok(plan),
        rule => rule?,
    };
    let target = Target::new(resource.kind, &rule.meta);
    if !rule.is_understood() {
        let message = "It evicts nothing: only a driver, a pool and a device can be selected";
        plan.event(Event::warning(&target, "UnknownValue", message).once());
    }
    let stored = rule
        .status
        .conditions
        .get(IN_PROGRESS)
        .filter(|it| it.observed_generation == Some(rule.meta.generation));
    let has_status = resource.subresources.iter().any(|name| name == "status");
    if !has_status || !world.has(Feature::DeviceTaintRules) || stored.is_some_and(|it| !it.is_true()) {
        return Ok(plan);
    }
    let (is_pending, reason, message) = match rule.spec.taint.effect.as_str() {
        NO_EXECUTE => match Reach::of(&rule, world)? {
            Reach { pods: 0, .. } => {
                (false, if stored.is_some() { "Completed" } else { "NotStarted" }, String::new())
            }
            reach => (true, "PodsPendingEviction", format!("To be evicted: {}.", reach.in_words())),
        },
        "None" => {
            let (published, reach) = (published(&rule, world)?, Reach::of(&rule, world)?);
            let message = format!(
                "Selected: {published} published and {} allocated devices. NoExecute would evict {}. This is not counted again.",
                reach.devices,
                reach.in_words()
            );
            (false, "NoEffect", message)
        }
        _ => (false, "OtherEffect", "Only the effect NoExecute evicts.".to_owned()),
    };
    plan.wake_at(is_pending.then(|| world.now() + RECOUNT_AFTER));
    let (mut conditions, condition) = (
        rule.status.conditions.clone(),
        Condition::new(IN_PROGRESS, is_pending, reason, message, world.now()),
    );
    conditions.set(Condition { observed_generation: Some(rule.meta.generation), ..condition });
    let write = Write::patch(target, json!({"status": {"conditions": conditions}})).subresource("status");
    plan.write((conditions != rule.status.conditions).then_some(write));
    Ok(plan)
}

/// What a rule would hit if its effect were NoExecute.
struct Reach {
    devices: usize,
    pods: usize,
    namespaces: usize,
}

impl Reach {
    fn of(rule: &Rule, world: &World<'_>) -> Result<Self, Halt> {
        let claims: Vec<ResourceClaim> = served::list_all(ResourceClaim::KIND, world)?;
        let taint =
            Taint { effect: NO_EXECUTE.into(), time_added: Some(world.now()), ..rule.spec.taint.clone() };
        let is_selected = |it: &&Device| rule.selects(&it.driver, &it.pool, &it.name);
        let hit = claims.iter().filter(|claim| {
            claim.devices().iter().filter(is_selected).any(|it| deadline(&taint, it).is_some())
        });
        let pods: BTreeMap<_, _> =
            hit.flat_map(|claim| claim.pods().map(|pod| (&pod.uid, &claim.meta.namespace))).collect();
        Ok(Self {
            devices: claims.iter().flat_map(ResourceClaim::devices).filter(is_selected).count(),
            pods: pods.len(),
            namespaces: BTreeSet::from_iter(pods.values()).len(),
        })
    }

    fn in_words(&self) -> String {
        format!("{} pods in {} namespaces", self.pods, self.namespaces)
    }
}

fn published(rule: &Rule, world: &World<'_>) -> Result<usize, Halt> {
    let slices: Vec<Slice> = served::list_all(Slice::KIND, world)?;
    let devices = slices.iter().flat_map(|Slice { spec, .. }| {
        spec.devices.iter().map(|it| (&spec.driver, &spec.pool.name, &it.name))
    });
    Ok(BTreeSet::from_iter(devices.filter(|(driver, pool, name)| rule.selects(driver, pool, name))).len())
}
