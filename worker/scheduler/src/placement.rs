//! The decision about one pod: its best node, or why it has none.

use bulkhead_runtime::Name;

use crate::filter::{Attempt, Filters, summary};
use crate::flights::Promise;
use crate::plugin::{Plugin, Plugins};
use crate::preemption::{Preemption, Remedy};
use crate::score::best_of;

/// With fewer candidates than this, the search goes on.
const FEWEST_CANDIDATES: usize = 100;
/// A prime above any number of nodes, so that steps of this size visit each node once. They scatter the sample
/// over zones, whatever the nodes are called.
const STRIDE: usize = 2_654_435_761;

pub enum Decision {
    Place { node: Name, promises: Vec<Promise> },
    Wait(Failure),
}

pub struct Failure {
    pub message: String,
    pub causes: Plugins,
    pub remedy: Remedy,
}

/// `turn` varies the order in which nodes are tried, and with it who wins a tie.
pub fn decide(attempt: Attempt<'_>, turn: usize, resumes_preemption: bool) -> Decision {
    let Attempt { pod, profile, cluster, .. } = attempt;
    let total = cluster.sites.len();
    let wait = |message, causes, remedy| Decision::Wait(Failure { message, causes, remedy });
    if pod.wishes().claims_devices {
        let message = "the pod has resource claims, which Bulkhead's scheduler does not support";
        return wait(message.into(), Plugins::default(), Remedy::None);
    } else if total == 0 {
        return wait(
            "no nodes available to schedule pods".into(),
            Plugins::of(&[Plugin::NodeName]),
            Remedy::None,
        );
    }
    let mut filters = match Filters::new(attempt) {
        Ok(filters) => filters,
        Err(problem) => {
            let mut message = format!("0/{total} nodes are available: {problem}.");
            if profile.preempts {
                message += &format!(" preemption: {}", Preemption::futility(pod, total));
            }
            return wait(message, Plugins::STORAGE, Remedy::None);
        }
    };
    let nominated = cluster.nominations.node_of(&pod.key).and_then(|node| cluster.position(node));
    let mut candidates: Vec<_> = nominated.into_iter().filter(|at| filters.check_site(*at).is_ok()).collect();
    let wanted =
        if candidates.is_empty() { candidates_wanted(total, profile.percentage_of_nodes) } else { 1 };
    let mut rejections = Vec::new();
    for at in std::iter::successors(Some(turn % total), |at| Some((at + STRIDE % total) % total)).take(total)
    {
        if candidates.len() >= wanted {
            break;
        }
        match filters.check_site(at) {
            Ok(()) => candidates.push(at),
            Err(rejection) => rejections.push((at, rejection)),
        }
    }
    if let Some(at) = best_of(attempt, &candidates) {
        let node = &cluster.sites[at].node;
        return Decision::Place { node: node.meta.name.clone(), promises: filters.promises(node) };
    }
    let mut message = summary(total, rejections.iter().map(|(_, rejection)| rejection));
    let causes = rejections.iter().map(|(_, rejection)| rejection.plugin).collect();
    if !profile.preempts {
        return wait(message, causes, Remedy::Patience);
    }
    let (remedy, excuse) = Preemption { attempt, filters }.find(&rejections, resumes_preemption);
    message.extend(excuse.map(|excuse| format!(" preemption: {excuse}")));
    wait(message, causes, remedy)
}

/// A percentage of zero falls from 50 to 5 as the cluster grows.
fn candidates_wanted(nodes: usize, percentage: usize) -> usize {
    let percentage = if percentage == 0 { 50usize.saturating_sub(nodes / 125).max(5) } else { percentage };
    (nodes * percentage / 100).max(FEWEST_CANDIDATES)
}
