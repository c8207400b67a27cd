//! The cluster that the faults strike.

use std::time::Duration;

use bulkhead_testbed::{ClusterOptions, KubeletOptions};

use super::history;

pub(super) const NODES: usize = 6;
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
pub(super) const NODE_GRACE: Duration = Duration::from_secs(4);
/// Of the second apiserver, while it lags. That is more than the 3 s after which it gives up on its cache for a list.
pub(super) const LAG: Duration = Duration::from_secs(4);

pub(super) fn cluster_options() -> ClusterOptions {
    let engine_flags = [
        &format!("--node-monitor-grace-period={}s", NODE_GRACE.as_secs()),
        "--node-monitor-period=1s",
        "--node-eviction-rate=1",
        // Sixteen ranges, so that those of deleted nodes are soon given out again.
        "--node-cidr-mask-size-ipv4=13",
    ];
    ClusterOptions {
        nodes: NODES,
        kubelets: KubeletOptions {
            heartbeat: HEARTBEAT,
            // A pod can be marked unready between its node's return and that node's report of it.
            defends_readiness: true,
            ..KubeletOptions::default()
        },
        faults: true,
        on_second_apiserver: ["worker-1", "relay-1", "coordinator-1"].map(String::from).into(),
        audit: true,
        apiserver_flags: history::APISERVER_FLAGS.map(String::from).into(),
        engine_flags: engine_flags.map(String::from).into(),
        ..ClusterOptions::default()
    }
}
