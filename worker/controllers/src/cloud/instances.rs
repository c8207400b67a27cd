//! Keeps each Node in line with its machine: sets it up, refreshes its addresses, and notices when it is off or gone.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::provider::InstanceState;
use bulkhead_provider::node::CloudNode;
use bulkhead_provider::set_up::Rules;
use bulkhead_provider::{Provider, ProviderError};
use bulkhead_runtime::{Controller, Event, Memory, Outcome, Plan, Scope, Uid, View, World, Write};
use bulkhead_views::taints::{NO_SCHEDULE, Taint};
use serde_json::json;

use super::provider::ask;
use super::retry::NextCall;

pub const SHUT_DOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
const RULES: Rules = Rules { sets_beta_labels: true, prefers_provided_ips: true };
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

/// Heartbeats wake a Node far more often than the provider is to be asked about it.
struct Schedule {
    node: Uid,
    next: NextCall,
}

fn scheduled(node: &CloudNode, memory: &Memory<Schedule>) -> Option<NextCall> {
    memory.last().filter(|schedule| schedule.node == node.meta.uid).map(|schedule| schedule.next)
}

fn until(next: NextCall, node: &CloudNode, memory: &mut Memory<Schedule>) -> Plan {
    let mut plan = Plan::new();
    plan.wake_at(next.at);
    memory.keep(Schedule { node: node.meta.uid.clone(), next });
    plan
}

pub fn set_up(provider: Arc<dyn Provider>, period: Duration) -> Controller {
    Controller::with_memory("cloud-node-controller", Scope::Node, move |name, world, memory| {
        refresh(name, world, &provider, period, memory)
    })
    .reconciles::<CloudNode>()
    .may(&["patch"], CloudNode::KIND)
    .may_on(&["patch"], CloudNode::KIND, "status")
}

fn refresh(
    name: &str,
    world: &World<'_>,
    provider: &Arc<dyn Provider>,
    period: Duration,
    memory: &mut Memory<Schedule>,
) -> Outcome {
    let Some(node) = world.get::<CloudNode>(name) else { return Ok(Plan::new()) };
    let (now, in_turn) = (world.now(), NextCall::in_turn(name, world.now(), period));
    let next = match scheduled(node, memory) {
        Some(next) if next.is_retry() || !node.is_uninitialized() => next,
        _ if node.is_uninitialized() => NextCall::default(),
        _ => in_turn,
    };
    if !next.is_due(now) {
        return Ok(until(next, node, memory));
    }

    let described = node.described();
    let instance = ask(world, provider, &node.identity(), |provider, grant| async move {
        provider.instance_metadata(&grant, described).await
    })?;
    let patches = match instance {
        Ok(instance) => RULES.patches(node, &instance).map_err(|error| error.to_string()),
        // Left to a node agent.
        Err(ProviderError::Unsupported) => return Ok(until(in_turn, node, memory)),
        // A cluster may have nodes from elsewhere.
        Err(ProviderError::NotFound(_)) if !node.is_uninitialized() => {
            return Ok(until(in_turn, node, memory));
        }
        Err(error) => Err(error.to_string()),
    };
    let retry = next.after_failure(now);
    match patches {
        Ok(patches) => {
            // Writes can fail, so only finding nothing to write ends the attempts.
            let is_done = patches.status.is_none() && patches.node.is_none();
            let mut plan = until(if is_done { in_turn } else { retry }, node, memory);
            plan.write(patches.status.map(|patch| Write::patch(node, patch).subresource("status")));
            let synced = Event::normal(node, "Synced", "Node synced successfully");
            let announced =
                |write: Write| if node.is_uninitialized() { write.announce(synced) } else { write };
            plan.write(patches.node.map(|patch| announced(Write::patch(node, patch))));
            Ok(plan)
        }
        Err(cause) => {
            let mut plan = until(retry, node, memory);
            if node.is_uninitialized() {
                plan.event(
                    Event::warning(
                        node,
                        "InitializationFailed",
                        format!("Cannot initialize the node: {cause}"),
                    )
                    .once(),
                );
            }
            plan.fail_afterwards(cause);
            Ok(plan)
        }
    }
}

pub fn life_cycle(provider: Arc<dyn Provider>, period: Duration) -> Controller {
    let period = period.max(SHORTEST_PERIOD);
    Controller::with_memory("cloud-node-lifecycle-controller", Scope::Node, move |name, world, memory| {
        monitor(name, world, &provider, period, memory)
    })
    .reconciles::<CloudNode>()
    .may(&["patch", "delete"], CloudNode::KIND)
}

fn monitor(
    name: &str,
    world: &World<'_>,
    provider: &Arc<dyn Provider>,
    period: Duration,
    memory: &mut Memory<Schedule>,
) -> Outcome {
    let Some(node) = world.get::<CloudNode>(name) else { return Ok(Plan::new()) };
    let set_taints = |taints: Vec<Taint>| Write::patch(node, json!({"spec": {"taints": taints}}));
    if node.is_ready() {
        return Ok(node.has_taint(SHUT_DOWN).then(|| set_taints(node.taints_without(SHUT_DOWN))).into());
    }
    let (now, next) = (world.now(), scheduled(node, memory).unwrap_or_default());
    if !next.is_due(now) {
        return Ok(until(next, node, memory));
    }

    let described = node.described();
    let state = ask(world, provider, &node.identity(), |provider, grant| async move {
        provider.instance_state(&grant, described).await
    })?;
    let mut plan = until(NextCall::after(now, period), node, memory);
    match state {
        Ok(InstanceState::Gone) => {
            // The version makes sure that the Node is still unready, and still that machine's.
            let message = format!("Deleting node {name} because it does not exist in the cloud provider");
            let deletion = Write::delete_if_unchanged(node)
                .announce(Event::normal(node, "DeletingNode", message))
                .complain(Event::warning(
                    node,
                    "DeletingNodeFailed",
                    format!("Failed deleting node {name}: "),
                ));
            plan.write((!node.meta.is_deleting()).then_some(deletion));
        }
        Ok(InstanceState::ShutDown) if !node.has_taint(SHUT_DOWN) => {
            plan.write(set_taints(
                [&node.spec.taints[..], &[Taint::new(SHUT_DOWN, NO_SCHEDULE, now)]].concat(),
            ));
        }
        // Only `Gone` says that the machine is gone: any proxy on the way could answer "not found".
        Ok(_) | Err(ProviderError::Unsupported | ProviderError::NotFound(_)) => {}
        Err(error) => plan.fail_afterwards(format!("cannot tell whether the machine exists: {error}")),
    }
    Ok(plan)
}
