//! The filters that look at one node alone.

use bulkhead_views::taints::{NO_EXECUTE, NO_SCHEDULE, Taint, are_tolerated};

use super::rejection::{Rejection, Verdict, require};
use crate::amounts::PODS;
use crate::cluster::Load;
use crate::config::Profile;
use crate::plugin::Plugin;
use crate::views::{NodeFacts, PodFacts};

pub fn check(pod: &PodFacts, profile: &Profile, node: &NodeFacts, load: &Load) -> Verdict {
    let lasting = |plugin, reason, holds: &dyn Fn() -> bool| {
        require(!profile.filters.has(plugin) || holds(), || Rejection::lasting(plugin, reason))
    };
    lasting(Plugin::NodeUnschedulable, "node(s) were unschedulable", &|| {
        !node.is_cordoned || ignores_cordons(pod)
    })?;
    lasting(Plugin::TaintToleration, "node(s) had untolerated taint(s)", &|| tolerates(pod, node))?;
    lasting(Plugin::NodeAffinity, "node(s) didn't match scheduler-enforced node affinity", &|| {
        profile.added_affinity.admit(&node.meta)
    })?;
    lasting(Plugin::NodeAffinity, "node(s) didn't match Pod's node affinity/selector", &|| {
        pod.accepts(&node.meta)
    })?;
    require(load.unreadable == 0, || {
        Rejection::lasting(Plugin::NodeResourcesFit, "node(s) had a pod that cannot be decoded")
    })?;
    require(!profile.filters.has(Plugin::NodePorts) || has_free_ports(pod, load), || {
        Rejection::about_pods(Plugin::NodePorts, "node(s) didn't have free ports for the requested pod ports")
    })?;
    if profile.filters.has(Plugin::NodeResourcesFit) { check_room(pod, profile, node, load) } else { Ok(()) }
}

pub fn tolerates(pod: &PodFacts, node: &NodeFacts) -> bool {
    [NO_SCHEDULE, NO_EXECUTE]
        .into_iter()
        .all(|effect| are_tolerated(&node.taints, effect, &pod.wishes().tolerations))
}

fn ignores_cordons(pod: &PodFacts) -> bool {
    let cordon = Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: NO_SCHEDULE.into(),
        ..Taint::default()
    };
    are_tolerated(&[cordon], NO_SCHEDULE, &pod.wishes().tolerations)
}

fn has_free_ports(pod: &PodFacts, load: &Load) -> bool {
    let taken = || load.pods.iter().flat_map(|other| &other.host_ports);
    !pod.host_ports.iter().any(|port| taken().any(|taken| taken.collides_with(port)))
}

fn check_room(pod: &PodFacts, profile: &Profile, node: &NodeFacts, load: &Load) -> Verdict {
    let mut rejection =
        Rejection { plugin: Plugin::NodeResourcesFit, reasons: Vec::new(), is_about_pods: true };
    if load.pods.len() as i128 >= node.allocatable.get(PODS) {
        rejection.reasons.push("Too many pods".into());
    }
    for (resource, wanted) in pod.requests.iter() {
        let allocatable = node.allocatable.get(resource);
        if wanted > allocatable - load.requests.get(resource) && !profile.fit.ignores(resource) {
            rejection.reasons.push(format!("Insufficient {resource}").into());
            rejection.is_about_pods &= wanted <= allocatable;
        }
    }
    require(rejection.reasons.is_empty(), || rejection)
}
