//! Nodes, and what their state does to pods.
//!
//! Work on one Node runs in its node shard, what needs a view of all of them in a cluster duty, and work on pods in
//! their namespace's shard, where the keys are the names of the pods' nodes.

pub mod cidrs;
mod conditions;
mod countdown;
mod eviction;
mod finished_pods;
mod flags;
mod heartbeat;
mod lost_pods;
pub mod residents;
mod taint_times;
#[cfg(test)]
mod test_nodes;
pub mod ttl;
mod unready_pods;
mod zones;

use bulkhead_runtime::Controller;

pub use self::flags::NodeFlags;

const ACCOUNT: &str = "node-controller";

pub fn life_cycle(flags: NodeFlags) -> Vec<Controller> {
    let name = "node-lifecycle-controller";
    let parts =
        [heartbeat::controller(name, flags), zones::controller(name, flags), unready_pods::controller(name)];
    parts.map(|part| part.account(ACCOUNT).event_source(ACCOUNT)).into()
}

pub fn taint_eviction() -> Vec<Controller> {
    let name = "taint-eviction-controller";
    [taint_times::controller(name), eviction::controller(name)].map(|part| part.account(ACCOUNT)).into()
}

pub fn pod_collector(flags: NodeFlags) -> Vec<Controller> {
    let name = "pod-garbage-collector-controller";
    let threshold =
        usize::try_from(flags.terminated_pod_gc_threshold).ok().filter(|threshold| *threshold > 0);
    let parts = [lost_pods::controller(name)]
        .into_iter()
        .chain(threshold.map(|most| finished_pods::controller(name, most)));
    parts.map(|part| part.account("pod-garbage-collector")).collect()
}
