//! What is true of each node, kept between passes so that a change to one node or pod costs the survey of one node.
//! It is only a cache: whenever it is missing or in doubt, it is made again from all nodes and pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bulkhead_runtime::Name;
use jiff::Timestamp;

use crate::common::count;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    /// A pod is to be created or deleted there, whatever the rollout does.
    HasChores,

    // For the status.
    Desired,
    Scheduled,
    Misscheduled,
    Ready,
    Available,
    Updated,

    /// It counts against maxUnavailable.
    Disrupted,
    /// It counts against maxSurge.
    Surging,
    /// It has an available pod, whether or not it should.
    Serving,
    /// Its one pod is outdated, and available.
    Outdated,
    OutdatedAndDown,
    /// Its one pod is outdated and available, and a surge cannot put a successor beside it.
    Stranded,

    /// It has a pod with this revision's hash.
    Runs(Name),
    /// Time alone changes its facts then. Sorts last, and by that time.
    ChangesAt(Timestamp),
}

#[derive(Default)]
pub struct Ledger {
    nodes: BTreeMap<Fact, BTreeSet<Name>>,
    facts: HashMap<Name, Vec<Fact>>,
}

impl Ledger {
    pub fn record(&mut self, node: &Name, facts: &[Fact]) {
        for fact in self.facts.remove(node).unwrap_or_default() {
            if self.nodes.get_mut(&fact).is_some_and(|nodes| nodes.remove(node) && nodes.is_empty()) {
                self.nodes.remove(&fact);
            }
        }
        for fact in facts {
            self.nodes.entry(fact.clone()).or_default().insert(node.clone());
        }
        if !facts.is_empty() {
            self.facts.insert(node.clone(), facts.to_vec());
        }
    }

    pub fn count(&self, fact: &Fact) -> i32 {
        self.nodes.get(fact).map_or(0, |nodes| count(0..nodes.len()))
    }

    pub fn nodes(&self, fact: &Fact) -> impl Iterator<Item = &Name> {
        self.nodes.get(fact).into_iter().flatten()
    }

    /// The nodes whose time has come.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = &Name> {
        self.nodes.range(Fact::ChangesAt(Timestamp::MIN)..=Fact::ChangesAt(now)).flat_map(|(_, nodes)| nodes)
    }

    pub fn next_change(&self) -> Option<Timestamp> {
        match self.nodes.range(Fact::ChangesAt(Timestamp::MIN)..).next() {
            Some((Fact::ChangesAt(time), _)) => Some(*time),
            _ => None,
        }
    }
}
