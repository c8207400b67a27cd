//! The decision about one pod: its best node, or why it has none.

use std::fmt::Display;

use bulkhead_runtime::{Name, Write};

use crate::devices::DevicePromise;
use crate::filter::{Attempt, Devices, Filters, Obstacle, summary};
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
    Place(Placement),
    Wait(Failure),
    /// Its ResourceClaims are not there yet, which is no news.
    Hold,
    Error(String),
}

pub struct Placement {
    pub node: Name,
    pub promises: Vec<Promise>,
    pub devices: Vec<DevicePromise>,
}

pub struct Failure {
    pub message: String,
    pub causes: Plugins,
    pub remedy: Remedy,
    /// Of claims whose devices are on the wrong nodes.
    pub releases: Vec<Write>,
}

/// `turn` varies the order in which nodes are tried, and with it who wins a tie.
pub fn decide(attempt: Attempt<'_>, turn: usize, resumes_preemption: bool) -> Decision {
    let Attempt { pod, profile, cluster, .. } = attempt;
    let total = cluster.sites.len();
    let wait = |message, causes, remedy| Failure { message, causes, remedy, releases: Vec::new() };
    let hopeless = |problem: &dyn Display, causes| {
        let mut message = format!("0/{total} nodes are available: {problem}.");
        if profile.preempts {
            message += &format!(" preemption: {}", Preemption::futility(pod, total));
        }
        Decision::Wait(wait(message, causes, Remedy::None))
    };
    let has_claims = !pod.wishes().device_claims.is_empty() && profile.filters.has(Plugin::DynamicResources);
    let devices = match has_claims.then(|| Devices::new(attempt)).transpose() {
        Ok(devices) => devices,
        Err(Obstacle::NoClaim) => return Decision::Hold,
        Err(obstacle) => return hopeless(&obstacle, Plugins::DEVICES),
    };
    if total == 0 {
        let message = "no nodes available to schedule pods".into();
        return Decision::Wait(wait(message, Plugins::of(&[Plugin::NodeName]), Remedy::None));
    }
    let mut filters = match Filters::new(attempt, devices.as_ref()) {
        Ok(filters) => filters,
        Err(problem) => return hopeless(&problem, Plugins::STORAGE),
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
    let best = best_of(attempt, &candidates).map(|at| &cluster.sites[at].node);
    let chosen = best.zip(devices.as_ref()).and_then(|(node, devices)| devices.promises(&node.meta).ok());
    if let Some(error) = devices.as_ref().and_then(Devices::error) {
        return Decision::Error(format!("running \"DynamicResources\" filter plugin: {error}"));
    }
    if let Some(node) = best {
        let (promises, devices) = (filters.promises(node), chosen.unwrap_or_default());
        return Decision::Place(Placement { node: node.meta.name.clone(), promises, devices });
    }
    let mut message = summary(total, rejections.iter().map(|(_, rejection)| rejection));
    let causes = rejections.iter().map(|(_, rejection)| rejection.plugin).collect();
    let (remedy, excuse) = match profile.preempts {
        true => Preemption { attempt, filters }.find(&rejections, resumes_preemption),
        false => (Remedy::Patience, None),
    };
    message.extend(excuse.map(|excuse| format!(" preemption: {excuse}")));
    // Preemption counts on the devices that the pod has.
    let may_release = |_: &&Devices<'_>| !matches!(remedy, Remedy::Preempt { .. });
    let releases = devices.as_ref().filter(may_release).map(Devices::releases).unwrap_or_default();
    Decision::Wait(Failure { releases, ..wait(message, causes, remedy) })
}

/// A percentage of zero falls from 50 to 5 as the cluster grows.
fn candidates_wanted(nodes: usize, percentage: usize) -> usize {
    let percentage = if percentage == 0 { 50usize.saturating_sub(nodes / 125).max(5) } else { percentage };
    (nodes * percentage / 100).max(FEWEST_CANDIDATES)
}
