//! What a DaemonSet's reconcile hands to the next, and how it is brought up to date.

use std::collections::BTreeSet;

use bulkhead_runtime::{Name, Uid, World};
use bulkhead_views::{Node, Pod};

use super::backoff::Backoff;
use super::daemon::{Daemon, Fit};
use super::ledger::{Fact, Ledger};
use super::site::Site;

/// A pass takes up no more nodes than this for one purpose, which bounds the cost of one that keeps failing.
const MOST_NODES: usize = 250;

#[derive(Default)]
pub struct Memory {
    pub ledger: Ledger,
    pub backoff: Backoff,
    /// What the ledger was made for. `None` if it must be made again.
    basis: Option<Basis>,
    /// The set and its generation when the back-off began.
    spec: Option<(Uid, i64)>,
    /// The nodes that the last plan wrote to. Their hints may be late, and a budget must count our own writes.
    acted_on: BTreeSet<Name>,
}

#[derive(PartialEq)]
struct Basis {
    spec: (Uid, i64),
    hashes: Vec<Name>,
    template_generation: Option<Name>,
}

impl Basis {
    fn of(daemon: &Daemon<'_>) -> Self {
        Self {
            spec: (daemon.set.meta.uid.clone(), daemon.set.meta.generation),
            hashes: daemon.hashes.clone(),
            template_generation: daemon.set.template_generation().map(Name::from),
        }
    }
}

impl Memory {
    pub fn doubt(&mut self) {
        self.basis = None;
    }

    pub fn is_valid_for(&self, daemon: &Daemon<'_>) -> bool {
        self.basis == Some(Basis::of(daemon))
    }

    pub fn survey_all(&mut self, daemon: &Daemon<'_>, pods: &[&Pod], world: &World<'_>) {
        let basis = Basis::of(daemon);
        match self.spec.replace(basis.spec.clone()) {
            None => self.backoff = Backoff::inherit(daemon, pods, world),
            // An edit may have mended what made the pods fail.
            Some(earlier) if earlier != basis.spec => self.backoff = Backoff::default(),
            Some(_) => {}
        }
        (self.ledger, self.basis) = (Ledger::default(), Some(basis));
        let unreadable = world.unreadable::<Node>().into_iter();
        let nodes = unreadable.chain(world.all::<Node>().into_iter().map(|node| &node.meta));
        let nodes = nodes.map(|node| node.name.as_str());
        for node in nodes.chain(pods.iter().filter_map(|pod| pod.target_node())).collect::<BTreeSet<_>>() {
            self.survey(node, daemon, world);
        }
    }

    pub fn survey_changed(&mut self, daemon: &Daemon<'_>, world: &World<'_>) {
        let mut nodes = std::mem::take(&mut self.acted_on);
        nodes.extend(world.hints().into_iter().flatten().chain(self.ledger.due(world.now())).cloned());
        for node in nodes {
            self.survey(&node, daemon, world);
        }
    }

    /// Up to `limit` nodes of which `fact` is true, surveyed anew to be acted on.
    pub fn take<'a>(
        &mut self,
        fact: &Fact,
        limit: i32,
        daemon: &Daemon<'_>,
        world: &World<'a>,
    ) -> Vec<Site<'a>> {
        let limit = usize::try_from(limit).unwrap_or(0).min(MOST_NODES);
        let nodes: Vec<Name> = self.ledger.nodes(fact).take(limit).cloned().collect();
        let sites = nodes.iter().map(|node| self.survey(node, daemon, world));
        let sites = sites.filter(|site| site.facts.contains(fact)).collect();
        self.acted_on.extend(nodes);
        sites
    }

    fn survey<'a>(&mut self, node: &str, daemon: &Daemon<'_>, world: &World<'a>) -> Site<'a> {
        let site = Site::survey(node, daemon, &self.backoff, world);
        self.ledger.record(&site.node, &site.facts);
        if site.fit == Fit::NoSuchNode {
            self.backoff.forget(node);
        }
        site
    }
}
