//! Points for how full a node would be, and how evenly.

use super::points::{FULL, Points};
use crate::amounts::{CPU, EPHEMERAL_STORAGE, MEMORY};
use crate::cluster::Site;
use crate::config::{Strategy, Weighted};
use crate::filter::Attempt;
use crate::views::PodFacts;

/// A pod is indifferent to the special resources that it does not ask for.
fn relevant<'a>(resources: &'a [Weighted], pod: &PodFacts) -> Vec<&'a Weighted> {
    let matters = |name: &str| [CPU, MEMORY, EPHEMERAL_STORAGE].contains(&name) || pod.requests.get(name) > 0;
    resources.iter().filter(|resource| matters(&resource.name)).collect()
}

/// What would be taken of a resource and what there is, unless the node has none.
fn usage(resource: &str, pod: &PodFacts, site: &Site, is_padded: bool) -> Option<(i64, i64)> {
    let room = i64::try_from(site.node.allocatable.get(resource))
        .ok()
        .filter(|room| *room > 0)?
        .min(i64::MAX / FULL);
    let taken = match is_padded && matches!(resource, CPU | MEMORY) {
        true => site.load.padded_requests.get(resource) + pod.padded_requests.get(resource),
        false => site.load.requests.get(resource) + pod.requests.get(resource),
    };
    Some((taken.clamp(0, room.into()) as i64, room))
}

pub fn allocation(Attempt { pod, profile, .. }: Attempt<'_>, sites: &[&Site]) -> Points {
    let strategy = &profile.fit.scoring_strategy;
    let resources = relevant(&strategy.resources, pod);
    let is_shaped = strategy.kind == Strategy::RequestedToCapacityRatio;
    let points = |site: &&Site| {
        let (mut sum, mut weights) = (0, 0);
        for resource in &resources {
            let Some((taken, room)) = usage(&resource.name, pod, site, true) else { continue };
            let points = match strategy.kind {
                Strategy::LeastAllocated => (room - taken) * FULL / room,
                Strategy::MostAllocated => taken * FULL / room,
                Strategy::RequestedToCapacityRatio => {
                    strategy.requested_to_capacity_ratio.points_at(taken * FULL / room)
                }
            };
            if points > 0 || !is_shaped {
                (sum, weights) = (sum + points * resource.weight(), weights + resource.weight());
            }
        }
        let rounding = if is_shaped { weights / 2 } else { 0 };
        (sum + rounding).checked_div(weights).unwrap_or_default()
    };
    Some(sites.iter().map(points).collect())
}

/// The more the shares in use differ between resources, the fewer points.
pub fn balance(Attempt { pod, profile, .. }: Attempt<'_>, sites: &[&Site]) -> Points {
    let resources = relevant(&profile.balance.resources, pod);
    // A pod that asks for nothing changes no balance, and all such pods would pick the same node.
    resources.iter().find(|resource| pod.requests.get(&resource.name) > 0)?;
    let mut shares = Vec::new();
    let points = |site: &&Site| {
        shares.clear();
        let usages = resources.iter().filter_map(|resource| usage(&resource.name, pod, site, false));
        shares.extend(usages.map(|(taken, room)| taken as f64 / room as f64));
        let count = shares.len().max(1) as f64;
        let mean = shares.iter().sum::<f64>() / count;
        let deviation = (shares.iter().map(|share| (share - mean).powi(2)).sum::<f64>() / count).sqrt();
        ((1.0 - deviation) * FULL as f64) as i64
    };
    Some(sites.iter().map(points).collect())
}
