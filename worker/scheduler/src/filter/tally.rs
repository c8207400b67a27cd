//! Numbers by topology domain, such as the pods of one workload in each zone.

use bulkhead_runtime::Name;
use fnv::FnvHashMap;

use super::attempt::Attempt;
use crate::cluster::{Cluster, Spots};
use crate::views::{NodeFacts, Rule};

/// By a node label's key, and then by its value.
#[derive(Default)]
pub struct Tally<'a>(Vec<(Name, FnvHashMap<&'a str, i64>)>);

impl<'a> Tally<'a> {
    /// A node without the label is in no domain.
    pub fn add(&mut self, key: &str, node: &'a NodeFacts, amount: i64) {
        let Some(value) = node.label(key) else { return };
        let at = self.0.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.0.push((key.into(), FnvHashMap::default()));
            self.0.len() - 1
        });
        let domains = &mut self.0[at].1;
        if *domains.entry(value).and_modify(|sum| *sum += amount).or_insert(amount) == 0 {
            domains.remove(value);
        }
    }

    pub fn add_spots(&mut self, key: &str, spots: &Spots, weight: i64, cluster: &'a Cluster) {
        spots.iter().for_each(|(at, count)| self.add(key, &cluster.sites[*at].node, count * weight));
    }

    /// Adds `weight` for each placed pod that all the rules are about, in each rule's domain.
    pub fn add_subjects(
        &mut self,
        rules: &[&Rule],
        weight: i64,
        Attempt { cluster, world, .. }: Attempt<'a>,
    ) {
        let covered = cluster
            .looks
            .iter()
            .filter(|(namespace, _)| rules.iter().all(|rule| rule.covers(namespace, world)));
        for (look, spots) in covered.flat_map(|(_, looks)| looks) {
            if rules.iter().all(|rule| rule.selects(&look.labels)) {
                rules.iter().for_each(|rule| self.add_spots(rule.topology_key(), spots, weight, cluster));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, domains)| domains.is_empty())
    }

    /// The number for the node's domain under one key.
    pub fn under(&self, key: &str, node: &NodeFacts) -> i64 {
        let domains = self.0.iter().find(|(known, _)| known == key);
        domains.and_then(|(_, domains)| domains.get(node.label(key)?)).copied().unwrap_or_default()
    }

    /// The sum over all the domains that the node is in.
    pub fn around(&self, node: &NodeFacts) -> i64 {
        self.0.iter().filter_map(|(key, domains)| domains.get(node.label(key)?)).sum()
    }
}
