//! Whether a pod may run on a node. The filters run in kube-scheduler's order, and the first that refuses gives the
//! reason, in kube-scheduler's words.

mod attach_limits;
mod attempt;
mod devices;
mod neighbours;
mod node;
mod rejection;
pub mod spread;
pub mod tally;
mod volume_binding;
mod volumes;

use bulkhead_runtime::Name;

pub use self::attempt::Attempt;
pub use self::devices::{Devices, Obstacle};
use self::neighbours::Neighbours;
use self::rejection::require;
pub use self::rejection::{Rejection, Verdict, summary};
use self::spread::Spread;
use self::volumes::{ClaimProblem, Volumes};
use crate::cluster::Load;
use crate::flights::Promise;
use crate::plugin::Plugin;
use crate::views::{NodeFacts, PodFacts};

/// What is worked out once for a pod, so that each node costs little.
pub struct Filters<'a> {
    attempt: Attempt<'a>,
    /// The only nodes that the pod's affinity names, as that of a DaemonSet's pod does.
    named_nodes: Option<Vec<&'a Name>>,
    volumes: Option<Volumes<'a>>,
    spread: Spread<'a>,
    neighbours: Neighbours<'a>,
    devices: Option<&'a Devices<'a>>,
}

impl<'a> Filters<'a> {
    /// Fails if the pod's claims rule out every node.
    pub fn new(attempt: Attempt<'a>, devices: Option<&'a Devices<'a>>) -> Result<Self, ClaimProblem> {
        let Attempt { pod, profile, .. } = attempt;
        let required =
            pod.wishes().node_rules.required.as_ref().filter(|_| profile.filters.has(Plugin::NodeAffinity));
        Ok(Self {
            attempt,
            named_nodes: required.and_then(|terms| terms.named_nodes()),
            volumes: (!pod.mounts.is_empty()).then(|| Volumes::new(attempt)).transpose()?,
            spread: if profile.filters.has(Plugin::PodTopologySpread) {
                Spread::new(attempt)
            } else {
                Spread::default()
            },
            neighbours: Neighbours::new(attempt),
            devices,
        })
    }

    pub fn check_site(&mut self, at: usize) -> Verdict {
        let site = &self.attempt.cluster.sites[at];
        self.check(&site.node, &site.load)
    }

    /// The pod must fit beside the pods that are nominated for the node and at least as important, and also without
    /// them, since they may never come. The same goes for the suspects.
    pub fn check(&mut self, node: &'a NodeFacts, load: &Load) -> Verdict {
        let Attempt { pod, cluster, suspects, .. } = self.attempt;
        let nominees = cluster.nominations.on(&node.meta.name).iter();
        let nominees: Vec<_> = nominees
            .filter(|other| other.priority >= pod.priority && other.key != pod.key)
            .chain(suspects)
            .collect();
        if !nominees.is_empty() {
            let mut crowded = load.clone();
            nominees.iter().for_each(|other| crowded.count(other, 1));
            nominees.iter().for_each(|other| self.count(other, node, 1));
            let verdict = self.run(node, &crowded);
            nominees.iter().for_each(|other| self.count(other, node, -1));
            verdict?;
        }
        self.run(node, load)
    }

    /// Supposes that another pod comes to a node (1) or leaves it (-1).
    pub fn count(&mut self, other: &PodFacts, node: &'a NodeFacts, times: i64) {
        self.volumes.iter_mut().for_each(|volumes| volumes.count(other, times));
        self.spread.count(self.attempt.pod, other, node, times);
        self.neighbours.count(other, node, times);
    }

    /// What must become of the pod's unbound claims if it goes to this node.
    pub fn promises(&self, node: &NodeFacts) -> Vec<Promise> {
        self.volumes.as_ref().map(|volumes| volumes.promises(node)).unwrap_or_default()
    }

    fn run(&self, node: &NodeFacts, load: &Load) -> Verdict {
        let Attempt { pod, profile, .. } = self.attempt;
        require(self.named_nodes.as_ref().is_none_or(|names| names.contains(&&node.meta.name)), || {
            Rejection::lasting(Plugin::NodeAffinity, "node(s) didn't satisfy plugin(s) [NodeAffinity]")
        })?;
        node::check(pod, profile, node, load)?;
        self.volumes.iter().try_for_each(|volumes| volumes.check(node, load))?;
        self.spread.check(node)?;
        self.neighbours.check(node)?;
        self.devices.iter().try_for_each(|devices| devices.check(&node.meta))
    }
}
