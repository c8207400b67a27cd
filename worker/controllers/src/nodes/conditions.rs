//! The NoSchedule taints and the legacy labels that follow from a Node's own state.

use bulkhead_runtime::Write;
use bulkhead_views::Node;
use bulkhead_views::conditions::Truth;
use bulkhead_views::taints::{NO_SCHEDULE, Taint};
use jiff::Timestamp;
use serde_json::{Map, json};

use super::taint_times::{self, NOT_READY, UNREACHABLE};

const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

const TAINTED_CONDITIONS: [(&str, Truth, &str); 6] = [
    ("Ready", Truth::False, NOT_READY),
    ("Ready", Truth::Unknown, UNREACHABLE),
    ("MemoryPressure", Truth::True, "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", Truth::True, "node.kubernetes.io/disk-pressure"),
    ("NetworkUnavailable", Truth::True, "node.kubernetes.io/network-unavailable"),
    ("PIDPressure", Truth::True, "node.kubernetes.io/pid-pressure"),
];

pub fn no_schedule_taints(node: &Node, now: Timestamp) -> Option<Write> {
    let by_condition =
        TAINTED_CONDITIONS.map(|(name, status, key)| (key, node.status_of(name) == Some(status)));
    let mut taints = node.spec.taints.to_vec();
    for (key, is_wanted) in by_condition.into_iter().chain([(UNSCHEDULABLE, node.spec.unschedulable)]) {
        let is_this = |taint: &Taint| taint.key == key && taint.effect == NO_SCHEDULE;
        if !is_wanted {
            taints.retain(|taint| !is_this(taint));
        } else if !taints.iter().any(is_this) {
            taints.push(Taint::new(key, NO_SCHEDULE, now));
        }
    }
    (taints[..] != node.spec.taints[..]).then(|| taint_times::set_taints(node, &taints, now))
}

pub fn legacy_labels(node: &Node) -> Option<Write> {
    let labels = &node.meta.labels;
    let outdated = ["kubernetes.io/os", "kubernetes.io/arch"].into_iter().filter_map(|stable| {
        let (legacy, value) = (format!("beta.{stable}"), labels.get(stable)?);
        (labels.get(&legacy) != Some(value)).then(|| (legacy, value.into()))
    });
    let changes: Map<_, _> = outdated.collect();
    (!changes.is_empty()).then(|| Write::patch(node, json!({"metadata": {"labels": changes}})))
}
