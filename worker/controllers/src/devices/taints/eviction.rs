//! Finds the pods of one namespace whose time on a tainted device is up.

use std::collections::BTreeMap;

use bulkhead_runtime::{Event, Feature, Halt, Outcome, Plan, Reason, World, Write};
use bulkhead_views::Pod;
use bulkhead_views::conditions::{DISRUPTION_TARGET, Truth, disruption_target};
use bulkhead_views::devices::Pool;
use jiff::Timestamp;
use serde_json::json;

use super::views::{RULES, Rule, Slice, deadline};
use crate::common::served;
use crate::devices::view::{Device, ResourceClaim};
use crate::nodes::residents::{Removal, plan_removals};

const REASON: &str = "DeletionByDeviceTaintManager";

pub fn reconcile(_: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    // Whatever cannot be read evicts nobody, and keeps nobody else.
    let _ = (world.unreadable::<ResourceClaim>(), world.unreadable::<Pod>(), world.unreadable::<Slice>());
    let mut claims = world.all::<ResourceClaim>();
    claims.retain(|claim| claim.pods().next().is_some());
    if claims.is_empty() || !world.has(Feature::DeviceTaints) {
        return Ok(plan);
    }
    let (rules, mut doomed) = (rules(world)?, BTreeMap::new());
    for claim in claims {
        let deadlines: Vec<_> =
            claim.devices().iter().map(|device| first_deadline(device, &rules, world)).collect();
        let Some(time) = deadlines.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().min()
        else {
            continue;
        };
        for consumer in claim.pods() {
            let pod = world.readable::<Pod>(&consumer.name).filter(|pod| pod.meta.uid == consumer.uid);
            if let Some(pod) = pod.filter(|pod| pod.node().is_some() && pod.is_active()) {
                let (_, first) = doomed.entry(&pod.meta.name).or_insert((pod, time));
                *first = time.min(*first);
            }
        }
    }
    let (due, later): (Vec<_>, Vec<_>) = doomed.into_values().partition(|(_, time)| *time <= world.now());
    for (pod, time) in later {
        let text = "is to be evicted for a taint on its device, and may stay";
        world.explain(|| Reason::cause(pod, "Eviction", text).until(time));
        plan.wake_at(time);
    }
    plan_removals(due.into_iter().map(|(pod, _)| eviction(pod, world.now())), &mut plan);
    Ok(plan)
}

fn rules(world: &World<'_>) -> Result<Vec<Rule>, Halt> {
    // Before 1.35 they had no gate of their own.
    let are_on = world.has(Feature::DeviceTaintRules) || !world.is_at_least(35);
    let kind = RULES.served(world).map(|resource| resource.kind).filter(|_| are_on);
    let may_exist = |kind: &_| world.glimpse(*kind).is_none_or(|rules| rules.all().len() > 0);
    kind.filter(may_exist).map_or(Ok(Vec::new()), |kind| served::list_all(kind, world))
}

fn first_deadline(device: &Device, rules: &[Rule], world: &World<'_>) -> Result<Option<Timestamp>, Halt> {
    let in_slice = |slice: &Slice| {
        let taints = slice.spec.devices.iter().filter(|it| it.name == device.name).flat_map(|it| &it.taints);
        taints.filter_map(|taint| deadline(taint, device)).min()
    };
    let slices = world.indexed::<Slice>(Pool::index(&device.driver, &device.pool));
    let newest = slices.iter().map(|slice| slice.spec.pool.generation).max();
    let mut times = Vec::new();
    for slice in slices.into_iter().filter(|slice| Some(slice.spec.pool.generation) == newest) {
        times.push(match in_slice(slice) {
            // The taint may have been lifted a moment ago.
            Some(time) if time <= world.now() => {
                world.live::<Slice>(&slice.meta.name)?.as_ref().and_then(in_slice)
            }
            later => later,
        });
    }
    let selecting = rules.iter().filter(|rule| rule.selects(&device.driver, &device.pool, &device.name));
    Ok(times.into_iter().chain(selecting.map(|rule| deadline(&rule.spec.taint, device))).flatten().min())
}

fn eviction(pod: &Pod, now: Timestamp) -> Removal {
    let is_marked =
        pod.condition(DISRUPTION_TARGET).is_some_and(|it| it.status == Truth::True && it.reason == REASON);
    let condition =
        disruption_target(&pod.meta, REASON, "Device Taint manager: deleting due to NoExecute taint", now);
    let mark =
        Write::strategic_patch(pod, json!({"status": {"conditions": [condition]}})).subresource("status");
    let event = Event::normal(pod, "DeviceTaintManagerEviction", "Marking for deletion");
    Removal { mark: (!is_marked).then_some(mark), delete: Some(Write::delete(pod).announce(event)) }
}
