//! Points for the spread constraints that are only wishes, the default ones included.

use fnv::{FnvHashMap, FnvHashSet};

use super::points::{FULL, Points};
use crate::filter::Attempt;
use crate::filter::spread::Constraint;
use crate::views::{NodeFacts, SpreadConstraint};

const HOSTNAME: &str = "kubernetes.io/hostname";

pub fn points(attempt: Attempt<'_>, candidates: &[usize]) -> Points {
    let Attempt { pod, profile, cluster, .. } = attempt;
    let constraints = Constraint::all(attempt, SpreadConstraint::SOFT);
    constraints.first()?;
    // The built-in defaults must still spread over hosts in a cluster without zones.
    let needs_all_keys = !pod.wishes().spread.is_empty() || !profile.spread.is_built_in;
    let takes_part =
        |node: &NodeFacts| !needs_all_keys || constraints.iter().all(|it| it.domain(node).is_some());
    let node_at = |at: usize| &*cluster.sites[at].node;
    let mut crowding: Vec<_> = candidates.iter().map(|at| takes_part(node_at(*at)).then_some(0.0)).collect();
    for constraint in &constraints {
        let is_by_host = constraint.stated.topology_key == HOSTNAME;
        let (mut by_site, mut by_domain) = (vec![0; cluster.sites.len()], FnvHashMap::<_, i64>::default());
        constraint.spots(attempt).flatten().for_each(|(at, count)| by_site[*at] += count);
        for (at, count) in by_site.iter().enumerate().filter(|(_, count)| !is_by_host && **count > 0) {
            if takes_part(node_at(at)) && constraint.includes(pod, node_at(at)) {
                *by_domain.entry(constraint.domain(node_at(at))).or_default() += count;
            }
        }
        let entrants = candidates
            .iter()
            .zip(&mut crowding)
            .filter_map(|(at, sum)| Some((*at, constraint.domain(node_at(*at)), sum.as_mut()?)));
        let entrants: Vec<_> = entrants.collect();
        let domains = if is_by_host {
            entrants.len()
        } else {
            entrants.iter().map(|(_, domain, _)| domain).collect::<FnvHashSet<_>>().len()
        };
        // One pod more matters more where there are many domains to choose from.
        let weight = (domains as f64 + 2.0).ln();
        for (at, domain, sum) in entrants.into_iter().filter(|(_, domain, _)| domain.is_some()) {
            let count =
                if is_by_host { by_site[at] } else { by_domain.get(&domain).copied().unwrap_or_default() };
            *sum += count as f64 * weight + (constraint.stated.max_skew - 1) as f64;
        }
    }
    let crowding: Vec<_> = crowding.into_iter().map(|sum| sum.map(|sum: f64| sum.round() as i64)).collect();
    let (lowest, highest) = (*crowding.iter().flatten().min()?, *crowding.iter().flatten().max()?);
    let points = |sum: i64| (FULL * (highest + lowest - sum)).checked_div(highest).unwrap_or(FULL);
    Some(crowding.into_iter().map(|sum| sum.map_or(0, points)).collect())
}
