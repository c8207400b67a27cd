//! The best of the nodes that a pod may run on. Each plugin gives every candidate 0 to 100 points, by
//! kube-scheduler's formulas, or abstains.

mod points;
mod resources;
mod spread;

use self::points::{FULL, Points};
use crate::cluster::Site;
use crate::filter::Attempt;
use crate::filter::tally::Tally;
use crate::plugin::Plugin;
use crate::views::{NodePreferences, Stance};

/// An image that is smaller than this is quick to pull, and one container's counts for no more than the other.
const IMAGE_BYTES: (i64, i64) = (23 << 20, 1000 << 20);

/// Both are positions in the cluster's sites. The first of equals wins.
pub fn best_of(attempt: Attempt<'_>, candidates: &[usize]) -> Option<usize> {
    if candidates.len() <= 1 {
        return candidates.first().copied();
    }
    let sites: Vec<_> = candidates.iter().map(|at| &attempt.cluster.sites[*at]).collect();
    let mut totals = vec![0; sites.len()];
    for (plugin, weight) in &attempt.profile.weights {
        let points = match plugin {
            Plugin::TaintToleration => taints(attempt, &sites),
            Plugin::NodeAffinity => node_preferences(attempt, &sites),
            Plugin::NodeResourcesFit => resources::allocation(attempt, &sites),
            Plugin::NodeResourcesBalancedAllocation => resources::balance(attempt, &sites),
            Plugin::PodTopologySpread => spread::points(attempt, candidates),
            Plugin::InterPodAffinity => pod_preferences(attempt, &sites),
            Plugin::ImageLocality => images(attempt, &sites),
            _ => None,
        };
        totals
            .iter_mut()
            .zip(points.into_iter().flatten())
            .for_each(|(total, points)| *total += points * weight);
    }
    candidates.iter().zip(totals).min_by_key(|(_, total)| -total).map(|(at, _)| *at)
}

fn relative_to_highest(raw: Vec<i64>) -> Points {
    let highest = raw.iter().copied().max().filter(|highest| *highest > 0)?;
    Some(raw.into_iter().map(|value| value * FULL / highest).collect())
}

fn taints(Attempt { pod, .. }: Attempt<'_>, sites: &[&Site]) -> Points {
    let untolerated = |site: &&Site| {
        let soft = site.node.taints.iter().filter(|taint| taint.effect == "PreferNoSchedule");
        soft.filter(|taint| !pod.wishes().tolerations.iter().any(|it| it.tolerates(taint))).count() as i64
    };
    Some(
        relative_to_highest(sites.iter().map(untolerated).collect())?
            .into_iter()
            .map(|points| FULL - points)
            .collect(),
    )
}

fn node_preferences(Attempt { pod, profile, .. }: Attempt<'_>, sites: &[&Site]) -> Points {
    let both = [&pod.wishes().node_rules.preferred, &profile.added_affinity.preferred];
    if both.into_iter().all(NodePreferences::is_empty) {
        return None;
    }
    relative_to_highest(
        sites.iter().map(|site| both.iter().map(|it| it.weight_of(&site.node.meta)).sum()).collect(),
    )
}

/// The pod's preferences about others, and theirs about it.
fn pod_preferences(attempt: Attempt<'_>, sites: &[&Site]) -> Points {
    let Attempt { pod, profile, cluster, world, .. } = attempt;
    let own = || {
        pod.rules.iter().filter_map(|rule| {
            if let Stance::Prefers(weight) = rule.stance { Some((rule, weight)) } else { None }
        })
    };
    if profile.affinity.ignore_preferred_terms_of_existing_pods && own().next().is_none() {
        return None;
    }
    let mut pull = Tally::default();
    own().for_each(|(rule, weight)| pull.add_subjects(&[rule], weight, attempt));
    for (rule, spots) in &cluster.rules {
        let weight = match rule.stance {
            Stance::Prefers(weight) => weight,
            Stance::Requires => profile.affinity.hard_pod_affinity_weight,
            Stance::Forbids => continue,
        };
        if rule.is_about(&pod.meta, world) {
            pull.add_spots(rule.topology_key(), spots, weight, cluster);
        }
    }
    if pull.is_empty() {
        return None;
    }
    let raw: Vec<_> = sites.iter().map(|site| pull.around(&site.node)).collect();
    let lowest = raw.iter().copied().min()?;
    relative_to_highest(raw.into_iter().map(|value| value - lowest).collect())
}

/// An image counts for more the more nodes have it, so that one node does not draw all the pods.
fn images(Attempt { pod, cluster, .. }: Attempt<'_>, sites: &[&Site]) -> Points {
    let images = &pod.wishes().images;
    let shares =
        images.iter().map(|image| (image, cluster.holders_of(image) as f64 / cluster.sites.len() as f64));
    let shares: Vec<_> = shares.filter(|(_, share)| *share > 0.0).collect();
    let (least, most) = (IMAGE_BYTES.0, IMAGE_BYTES.1 * images.len() as i64);
    let points = |site: &&Site| {
        let held =
            shares.iter().filter_map(|(image, share)| Some(site.node.image_size(image)? as f64 * share));
        ((held.sum::<f64>() as i64).clamp(least, most) - least) * FULL / (most - least)
    };
    (!shares.is_empty()).then(|| sites.iter().map(points).collect())
}
