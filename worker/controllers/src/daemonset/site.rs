//! One DaemonSet on one node: what is there, and what is to be done about it.

use bulkhead_runtime::{Name, World};
use bulkhead_views::Pod;
use bulkhead_views::pod::{Phase, next_available};
use jiff::Timestamp;

use super::backoff::Backoff;
use super::daemon::{Daemon, Fit};
use super::ledger::Fact;
use crate::common::revisions::REVISION_LABEL;

pub struct Site<'a> {
    pub node: Name,
    pub fit: Fit,
    pub needs_pod: bool,
    pub unwanted: Vec<&'a Pod>,
    /// The outdated pod that a rollout would replace.
    pub outdated: Option<&'a Pod>,
    pub facts: Vec<Fact>,
}

/// The set's pods on a node or bound for it, the one to keep first. One that is deleted and has stopped is left
/// out, so that a finalizer does not keep its successor away.
fn pods_on<'a>(node: &str, daemon: &Daemon<'_>, world: &World<'a>) -> Vec<&'a Pod> {
    let mut pods =
        [Pod::on_node(node), Pod::awaiting_node(node)].map(|key| world.indexed::<Pod>(key)).concat();
    pods.retain(|pod| {
        pod.meta.is_controlled_by(&daemon.set.meta) && !(pod.meta.is_deleting() && pod.is_finished())
    });
    pods.sort_by_key(|pod| (pod.node().is_none(), pod.meta.created));
    pods
}

impl<'a> Site<'a> {
    pub fn survey(node: &str, daemon: &Daemon<'_>, backoff: &Backoff, world: &World<'a>) -> Self {
        let (fit, now) = (daemon.fit_by_name(node, world), world.now());
        let mut site = Self {
            node: node.into(),
            fit,
            needs_pod: false,
            unwanted: Vec::new(),
            outdated: None,
            facts: Vec::new(),
        };
        let pods = pods_on(node, daemon, world);
        if pods.is_empty() && fit != Fit::Suited {
            return site;
        }
        let staying: Vec<&Pod> = pods.iter().copied().filter(|pod| !pod.meta.is_deleting()).collect();
        match fit {
            // The pod garbage collector removes those that were bound.
            Fit::NoSuchNode => site.unwanted.extend(staying.iter().filter(|pod| pod.node().is_none())),
            Fit::Unknown => {}
            Fit::Unsuited => site.unwanted.extend(&staying),
            Fit::Suited | Fit::Closed => {
                site.clear_finished(&staying, backoff, now);
                site.thin_out(&staying, daemon, now);
            }
        }
        // Without surge, a successor waits until its predecessor has stopped.
        site.needs_pod = fit == Fit::Suited && if daemon.set.surges() { &staying } else { &pods }.is_empty();
        site.note(site.needs_pod || !site.unwanted.is_empty(), Fact::HasChores);
        site.count(&pods, daemon, now);
        site.place_in_rollout(&staying, daemon, now);
        site
    }

    fn note(&mut self, holds: bool, fact: Fact) {
        self.facts.extend(holds.then_some(fact));
    }

    fn clear_finished(&mut self, pods: &[&'a Pod], backoff: &Backoff, now: Timestamp) {
        for pod in pods.iter().filter(|pod| pod.is_finished()) {
            match backoff.holds(&self.node, pod, now).filter(|_| pod.status.phase == Phase::Failed) {
                Some(end) => self.facts.push(Fact::ChangesAt(end)),
                None => self.unwanted.push(pod),
            }
        }
    }

    /// A node keeps one running pod, or during a surge an old one that serves until the new one is available.
    fn thin_out(&mut self, pods: &[&'a Pod], daemon: &Daemon<'_>, now: Timestamp) {
        let running = pods.iter().copied().filter(|pod| !pod.is_finished());
        if !daemon.set.surges() {
            return self.unwanted.extend(running.skip(1));
        }
        let (new, old): (Vec<_>, Vec<_>) = running.partition(|pod| daemon.is_current(pod));
        self.unwanted.extend(new.iter().skip(1).chain(old.iter().skip(1)));
        if let (Some(new), Some(old)) = (new.first(), old.first())
            && (!old.is_ready() || new.is_available(daemon.set.spec.min_ready_seconds, now))
        {
            self.unwanted.push(old);
        }
    }

    /// The status judges a node by its first pod.
    fn count(&mut self, pods: &[&Pod], daemon: &Daemon<'_>, now: Timestamp) {
        let min_ready_seconds = daemon.set.spec.min_ready_seconds;
        self.note(self.fit == Fit::Suited, Fact::Desired);
        self.note(matches!(self.fit, Fit::Closed | Fit::Unsuited), Fact::Misscheduled);
        if let Some(pod) = pods.first().filter(|_| self.fit == Fit::Suited) {
            self.facts.push(Fact::Scheduled);
            self.note(pod.is_ready(), Fact::Ready);
            self.note(pod.is_available(min_ready_seconds, now), Fact::Available);
            self.note(daemon.is_current(pod), Fact::Updated);
        }
        self.facts.extend(next_available(pods, min_ready_seconds, now).map(Fact::ChangesAt));
        let hashes = pods.iter().filter_map(|pod| pod.meta.labels.get(REVISION_LABEL));
        self.facts.extend(hashes.map(|hash| Fact::Runs(hash.into())));
    }

    fn place_in_rollout(&mut self, pods: &[&'a Pod], daemon: &Daemon<'_>, now: Timestamp) {
        let is_available = |pod: &Pod| pod.is_available(daemon.set.spec.min_ready_seconds, now);
        let (new, old): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| daemon.is_current(pod));
        self.note(!matches!(pods, [only] if is_available(only)), Fact::Disrupted);
        self.note(pods.len() > 1, Fact::Surging);
        self.note(old.first().or(new.first()).is_some_and(|pod| is_available(pod)), Fact::Serving);
        if let ([], [old]) = (&new[..], &old[..])
            && self.fit != Fit::Unknown
        {
            self.outdated = Some(old);
            self.facts.push(match is_available(old) {
                false => Fact::OutdatedAndDown,
                true if daemon.set.surges() && self.fit != Fit::Suited => Fact::Stranded,
                true => Fact::Outdated,
            });
        }
    }
}
