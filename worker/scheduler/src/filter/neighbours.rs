//! Required affinity and anti-affinity between pods, in both directions.

use super::attempt::Attempt;
use super::rejection::{Rejection, Verdict, require};
use super::tally::Tally;
use crate::plugin::Plugin;
use crate::views::{NodeFacts, PodFacts, Rule, Stance};

const PLUGIN: Plugin = Plugin::InterPodAffinity;

pub struct Neighbours<'a> {
    attempt: Attempt<'a>,
    is_on: bool,
    required: Vec<&'a Rule>,
    /// A group's first pod has nobody to join, and may go anywhere.
    may_be_first: bool,
    /// The pods that meet all the required rules.
    friends: Tally<'a>,
    /// The pods that this one keeps away from.
    shunned: Tally<'a>,
    /// The pods that keep away from this one.
    shunning: Tally<'a>,
}

fn rules_of(pod: &PodFacts, stance: Stance) -> impl Iterator<Item = &Rule> {
    pod.rules.iter().filter(move |rule| rule.stance == stance)
}

impl<'a> Neighbours<'a> {
    pub fn new(attempt: Attempt<'a>) -> Self {
        let Attempt { pod, profile, cluster, world, .. } = attempt;
        let is_on = profile.filters.has(PLUGIN);
        let required: Vec<_> = rules_of(pod, Stance::Requires).collect();
        let [mut friends, mut shunned, mut shunning] = <[Tally<'a>; 3]>::default();
        if is_on {
            if !required.is_empty() {
                friends.add_subjects(&required, 1, attempt);
            }
            rules_of(pod, Stance::Forbids).for_each(|rule| shunned.add_subjects(&[rule], 1, attempt));
            let against_it = cluster
                .rules
                .iter()
                .filter(|(rule, _)| rule.stance == Stance::Forbids && rule.is_about(&pod.meta, world));
            against_it.for_each(|(rule, spots)| shunning.add_spots(rule.topology_key(), spots, 1, cluster));
        }
        let may_be_first = required.iter().all(|rule| rule.is_about(&pod.meta, world));
        Self { attempt, is_on, required, may_be_first, friends, shunned, shunning }
    }

    pub fn count(&mut self, other: &PodFacts, node: &'a NodeFacts, times: i64) {
        let Attempt { pod, world, .. } = self.attempt;
        if self.required.iter().all(|rule| rule.is_about(&other.meta, world)) {
            self.required.iter().for_each(|rule| self.friends.add(rule.topology_key(), node, times));
        }
        for (owner, subject, tally) in [(pod, other, &mut self.shunned), (other, pod, &mut self.shunning)] {
            let rules = rules_of(owner, Stance::Forbids).filter(|rule| rule.is_about(&subject.meta, world));
            rules.for_each(|rule| tally.add(rule.topology_key(), node, times));
        }
    }

    pub fn check(&self, node: &NodeFacts) -> Verdict {
        if !self.is_on {
            return Ok(());
        }
        let is_met = |rule: &&Rule| match self.may_be_first && self.friends.is_empty() {
            true => node.label(rule.topology_key()).is_some(),
            false => self.friends.under(rule.topology_key(), node) > 0,
        };
        require(self.required.iter().all(is_met), || {
            Rejection::lasting(PLUGIN, "node(s) didn't match pod affinity rules")
        })?;
        require(self.shunned.around(node) <= 0, || {
            Rejection::about_pods(PLUGIN, "node(s) didn't match pod anti-affinity rules")
        })?;
        require(self.shunning.around(node) <= 0, || {
            Rejection::about_pods(PLUGIN, "node(s) didn't satisfy existing pods anti-affinity rules")
        })
    }
}
