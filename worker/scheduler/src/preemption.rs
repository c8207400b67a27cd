//! Making room for a pod by deleting pods of lower priority, as few and as unimportant as can be.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use bulkhead_runtime::Name;
use jiff::Timestamp;

use crate::cluster::{Load, Site};
use crate::filter::{Attempt, Filters, Rejection, summary};
use crate::plugin::Plugin;
use crate::views::{Budget, NodeFacts, PodFacts};

const NOT_HELPFUL: &str = "Preemption is not helpful for scheduling";
const NEVER: &str = "not eligible due to preemptionPolicy=Never.";

pub enum Remedy {
    /// No node is held for the pod any longer.
    None,
    /// It keeps its nominated node, if it has one.
    Patience,
    Preempt {
        node: Name,
        victims: Vec<Arc<PodFacts>>,
    },
}

struct Candidate {
    at: usize,
    victims: Vec<Arc<PodFacts>>,
    /// How many of the victims a disruption budget would have protected.
    violations: usize,
}

impl Candidate {
    fn harm(&self) -> impl Ord + use<> {
        let highest = self.victims.iter().map(|victim| victim.priority).max();
        // Shifted above zero, so that one more victim is never less harm.
        let sum: i64 =
            self.victims.iter().map(|victim| i64::from(victim.priority) - i64::from(i32::MIN)).sum();
        let oldest = self
            .victims
            .iter()
            .filter(|victim| Some(victim.priority) == highest)
            .map(|victim| start_of(victim))
            .min();
        (self.violations, highest, sum, self.victims.len(), Reverse(oldest))
    }
}

fn start_of(pod: &PodFacts) -> Timestamp {
    pod.started.unwrap_or(Timestamp::MAX)
}

pub struct Preemption<'a> {
    pub attempt: Attempt<'a>,
    pub filters: Filters<'a>,
}

impl<'a> Preemption<'a> {
    /// The excuse for a pod whose trouble lies with no node.
    pub fn futility(pod: &PodFacts, nodes: usize) -> String {
        match pod.wishes().never_preempts {
            true => NEVER.into(),
            false => format!("0/{nodes} nodes are available: {nodes} {NOT_HELPFUL}."),
        }
    }

    /// Given why each node refused the pod, returns what to do, and the excuse if that is nothing.
    pub fn find(mut self, rejections: &[(usize, Rejection)], resumes: bool) -> (Remedy, Option<String>) {
        let Attempt { pod, profile, cluster, .. } = self.attempt;
        let hopeful: Vec<_> =
            rejections.iter().filter(|(_, rejection)| rejection.is_about_pods).map(|(at, _)| *at).collect();
        let nominated = cluster.nominations.node_of(&pod.key).and_then(|node| cluster.position(node));
        let is_being_cleared = |at: usize| {
            hopeful.contains(&at)
                && cluster.sites[at]
                    .load
                    .pods
                    .iter()
                    .any(|other| other.is_preempted && other.priority < pod.priority)
        };
        if pod.wishes().never_preempts {
            return (Remedy::Patience, Some(NEVER.into()));
        } else if !resumes && nominated.is_some_and(is_being_cleared) {
            return (
                Remedy::Patience,
                Some("not eligible due to a terminating pod on the nominated node.".into()),
            );
        }
        let wanted = (hopeful.len() * profile.preemption.min_candidate_nodes_percentage / 100)
            .max(profile.preemption.min_candidate_nodes_absolute);
        let (mut candidates, mut excuses) = (Vec::<Candidate>::new(), Vec::new());
        // A preemption that stopped half way goes on where it began, if that still helps.
        let begun =
            nominated.filter(|at| resumes && hopeful.contains(at)).and_then(|at| self.try_site(at).ok());
        for at in hopeful.iter().filter(|_| begun.is_none()) {
            match self.try_site(*at) {
                Ok(candidate) => candidates.push(candidate),
                Err(excuse) => excuses.push(excuse),
            }
            if candidates.len() >= wanted && candidates.iter().any(|candidate| candidate.violations == 0) {
                break;
            }
        }
        if let Some(Candidate { at, victims, .. }) =
            begun.or_else(|| candidates.into_iter().min_by_key(Candidate::harm))
        {
            return (Remedy::Preempt { node: cluster.sites[at].node.meta.name.clone(), victims }, None);
        }
        let hopeless = excuse(NOT_HELPFUL);
        let excuses = excuses.iter().chain(std::iter::repeat_n(&hopeless, rejections.len() - hopeful.len()));
        (Remedy::None, Some(summary(cluster.sites.len(), excuses)))
    }

    /// Takes away every pod of lower priority, and then spares as many as it can.
    fn try_site(&mut self, at: usize) -> Result<Candidate, Rejection> {
        let Site { node, load } = &self.attempt.cluster.sites[at];
        let mut lower: Vec<_> =
            load.pods.iter().filter(|other| other.priority < self.attempt.pod.priority).collect();
        if lower.is_empty() {
            return Err(excuse("No preemption victims found for incoming pod"));
        }
        lower.sort_by_key(|pod| (Reverse(pod.priority), start_of(pod), &pod.key));
        let mut load = load.clone();
        lower.iter().for_each(|pod| self.count(pod, node, &mut load, -1));
        if let Err(rejection) = self.filters.check(node, &load) {
            lower.iter().for_each(|pod| self.count(pod, node, &mut load, 1));
            return Err(rejection);
        }
        let mut candidate = Candidate { at, victims: Vec::new(), violations: 0 };
        for (is_protected, pod) in self.protected_first(lower) {
            self.count(pod, node, &mut load, 1);
            if self.filters.check(node, &load).is_err() {
                self.count(pod, node, &mut load, -1);
                candidate.victims.push(pod.clone());
                candidate.violations += usize::from(is_protected);
            }
        }
        candidate.victims.iter().for_each(|pod| self.count(pod, node, &mut load, 1));
        Ok(candidate)
    }

    fn count(&mut self, pod: &Arc<PodFacts>, node: &'a NodeFacts, load: &mut Load, times: i64) {
        load.count(pod, times);
        self.filters.count(pod, node, times);
    }

    /// A pod is protected if deleting it, after those before it, would overdraw a budget, or may.
    fn protected_first(&self, pods: Vec<&'a Arc<PodFacts>>) -> Vec<(bool, &'a Arc<PodFacts>)> {
        let mut drawn = HashMap::new();
        let mut overdraws = |budget: &'a Budget| {
            *drawn.entry(&budget.meta.uid).and_modify(|count| *count += 1).or_insert(1)
                > budget.status.disruptions_allowed
        };
        let unreadable = self.attempt.world.unreadable::<Budget>();
        let mut is_protected = |pod: &PodFacts| {
            Budget::of_pod(&pod.meta, self.attempt.world).filter(|budget| overdraws(budget)).count() > 0
                || unreadable.iter().any(|budget| budget.namespace == pod.meta.namespace)
        };
        let mut pods: Vec<_> = pods.into_iter().map(|pod| (is_protected(pod), pod)).collect();
        pods.sort_by_key(|(is_protected, _)| !is_protected);
        pods
    }
}

fn excuse(reason: &'static str) -> Rejection {
    Rejection::lasting(Plugin::DefaultPreemption, reason)
}
