//! Topology spread constraints: whom they count, and the filter for those that must hold.

use std::collections::BTreeMap;

use bulkhead_runtime::{Meta, Operator, Requirement, Selector, World, qualified};
use fnv::FnvHashMap;

use super::attempt::Attempt;
use super::node::tolerates;
use super::rejection::{Rejection, Verdict, require};
use crate::cluster::Spots;
use crate::plugin::Plugin;
use crate::views::{
    NodeFacts, PodFacts, ReplicaSet, ReplicationController, Service, SpreadConstraint, StatefulSet,
};

const PLUGIN: Plugin = Plugin::PodTopologySpread;

/// A constraint as it applies to one pod.
pub struct Constraint<'a> {
    pub stated: &'a SpreadConstraint,
    selector: Option<Selector>,
}

impl<'a> Constraint<'a> {
    /// The pod's own constraints of one kind or, if it has none of either, the profile's.
    pub fn all(Attempt { pod, profile, world, .. }: Attempt<'a>, kind: &str) -> Vec<Self> {
        let own = &pod.wishes().spread;
        let of_kind = |all: &'a [SpreadConstraint]| {
            all.iter().filter(|it| it.when_unsatisfiable == kind).collect::<Vec<_>>()
        };
        if !own.is_empty() {
            return of_kind(own)
                .into_iter()
                .map(|stated| Self::new(stated, stated.label_selector.clone(), pod))
                .collect();
        }
        let defaults = of_kind(&profile.spread.constraints);
        let peers =
            (!defaults.is_empty()).then(|| peers_of(&pod.meta, world)).filter(|peers| !peers.is_empty());
        defaults.into_iter().filter_map(|stated| Some(Self::new(stated, Some(peers.clone()?), pod))).collect()
    }

    fn new(stated: &'a SpreadConstraint, mut selector: Option<Selector>, pod: &PodFacts) -> Self {
        let same_value = stated.match_label_keys.iter().filter_map(|key| {
            Some(Requirement {
                key: key.clone(),
                operator: Operator::In,
                values: vec![pod.meta.labels.get(key)?.into()],
            })
        });
        if let Some(selector) = &mut selector {
            selector.match_expressions.extend(same_value);
        }
        Self { stated, selector }
    }

    pub fn domain<'n>(&self, node: &'n NodeFacts) -> Option<&'n str> {
        node.label(&self.stated.topology_key)
    }

    /// Whether the node's pods count, by the constraint's policies.
    pub fn includes(&self, pod: &PodFacts, node: &NodeFacts) -> bool {
        (self.stated.node_affinity_policy == "Ignore" || pod.accepts(&node.meta))
            && (self.stated.node_taints_policy != "Honor" || tolerates(pod, node))
    }

    /// Where the pods are that it counts. As in kube-scheduler, an empty selector counts none.
    pub fn spots(&self, Attempt { pod, cluster, .. }: Attempt<'a>) -> impl Iterator<Item = &'a Spots> {
        let selector = self.selector.as_ref().filter(|selector| !selector.is_empty());
        let looks = cluster.looks.get(&pod.meta.namespace).into_iter().flatten();
        looks
            .filter(move |(look, _)| {
                !look.is_terminating && selector.is_some_and(|it| it.matches(&look.labels))
            })
            .map(|(_, spots)| spots)
    }

    fn selects(&self, pod: &PodFacts) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
    }
}

/// The pods that share the pod's Services and its controller.
fn peers_of(pod: &Meta, world: &World<'_>) -> Selector {
    let controller = pod.controller().and_then(|owner| {
        let key = qualified(&pod.namespace, &owner.name);
        if owner.is::<ReplicaSet>() {
            world.readable::<ReplicaSet>(&key).map(|set| set.spec.selector.clone())
        } else if owner.is::<StatefulSet>() {
            world.readable::<StatefulSet>(&key).map(|set| set.spec.selector.clone())
        } else {
            let set =
                world.readable::<ReplicationController>(&key).filter(|_| owner.is::<ReplicationController>());
            set.map(|set| set.spec.selector.clone().into())
        }
    });
    let mut peers = controller.unwrap_or_default();
    for (key, value) in Service::of_pod(pod, world).flat_map(|service| service.spec.selector.iter()) {
        peers.match_labels.insert(key, value);
    }
    peers
}

/// One constraint that must hold, with its counts.
struct Limit<'a> {
    constraint: Constraint<'a>,
    /// 1 if the pod counts itself.
    own_share: i64,
    by_domain: FnvHashMap<&'a str, i64>,
    /// How many domains have each count, so that the lowest is known while counts change.
    domains_with: BTreeMap<i64, usize>,
}

#[derive(Default)]
pub struct Spread<'a>(Vec<Limit<'a>>);

impl<'a> Spread<'a> {
    pub fn new(attempt: Attempt<'a>) -> Self {
        let Attempt { pod, cluster, .. } = attempt;
        let constraints = Constraint::all(attempt, SpreadConstraint::HARD);
        let keys: Vec<_> = constraints.iter().map(|constraint| &constraint.stated.topology_key).collect();
        let limit = |constraint: Constraint<'a>| {
            let mut by_site = vec![0; cluster.sites.len()];
            constraint.spots(attempt).flatten().for_each(|(at, count)| by_site[*at] += count);
            let mut by_domain = FnvHashMap::default();
            for (site, count) in cluster.sites.iter().zip(by_site) {
                let has_other_keys = keys.len() == 1 || keys.iter().all(|key| site.node.label(key).is_some());
                if let Some(domain) = constraint
                    .domain(&site.node)
                    .filter(|_| has_other_keys && constraint.includes(pod, &site.node))
                {
                    *by_domain.entry(domain).or_default() += count;
                }
            }
            let mut domains_with = BTreeMap::new();
            by_domain.values().for_each(|count| *domains_with.entry(*count).or_default() += 1);
            Limit { own_share: constraint.selects(pod).into(), constraint, by_domain, domains_with }
        };
        Self(constraints.into_iter().map(limit).collect())
    }

    pub fn count(&mut self, pod: &PodFacts, other: &PodFacts, node: &NodeFacts, times: i64) {
        let has_all_keys = self.0.iter().all(|limit| limit.constraint.domain(node).is_some());
        if !has_all_keys || other.meta.namespace != pod.meta.namespace || other.meta.is_deleting() {
            return;
        }
        for Limit { constraint, by_domain, domains_with, .. } in &mut self.0 {
            let count = constraint.domain(node).and_then(|domain| by_domain.get_mut(domain));
            let Some(count) = count.filter(|_| constraint.selects(other) && constraint.includes(pod, node))
            else {
                continue;
            };
            match domains_with.remove(count) {
                None | Some(1) => {}
                Some(domains) => drop(domains_with.insert(*count, domains - 1)),
            }
            *count += times;
            *domains_with.entry(*count).or_default() += 1;
        }
    }

    pub fn check(&self, node: &NodeFacts) -> Verdict {
        self.0.iter().try_for_each(|Limit { constraint, own_share, by_domain, domains_with }| {
            let domain = constraint.domain(node).ok_or_else(|| {
                Rejection::lasting(
                    PLUGIN,
                    "node(s) didn't match pod topology spread constraints (missing required label)",
                )
            })?;
            let has_enough_domains = by_domain.len() >= constraint.stated.min_domains.unwrap_or(1);
            let lowest = domains_with.keys().next().filter(|_| has_enough_domains).unwrap_or(&0);
            require(
                by_domain.get(domain).unwrap_or(&0) + own_share - lowest <= constraint.stated.max_skew,
                || Rejection::about_pods(PLUGIN, "node(s) didn't match pod topology spread constraints"),
            )
        })
    }
}
