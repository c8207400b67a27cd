//! `topology-mode: Auto`: shares a Service's ready endpoints among the zones, in proportion to their CPUs.

use std::collections::BTreeMap;

use bulkhead_runtime::Name;
use bulkhead_views::Node;

use super::packing::Draft;
use super::views::{Endpoint, Hints, Named};

/// No endpoint is to get more than this many times its even part of the traffic.
const MOST_LOAD: f64 = 1.2;

/// Their nodes run no clients to speak of.
const EXCLUDED_ROLES: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("Insufficient Node information: allocatable CPU or zone not specified on one or more nodes")]
    Nodes,
    #[error("Insufficient number of endpoints ({endpoints} endpoints, {zones} zones)")]
    TooFew { endpoints: usize, zones: usize },
    #[error(
        "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold \
         ({endpoints} endpoints, {zones} zones)"
    )]
    Overload { endpoints: usize, zones: usize },
    #[error("One or more endpoints do not have a zone specified")]
    Zoneless,
}

/// How many endpoints are to serve a zone.
struct Quota {
    ideal: f64,
    /// With more, the other zones could not all have the fewest that they need.
    most: usize,
}

type Quotas<'a> = BTreeMap<&'a str, Quota>;
type Counts = BTreeMap<Name, usize>;

/// The thousandths of a CPU that a node adds to its zone, if it counts.
pub fn capacity(node: &Node) -> Option<i64> {
    let counts = node.is_ready() && !EXCLUDED_ROLES.iter().any(|role| node.meta.labels.has(role));
    counts.then(|| node.allocatable_millicpus())
}

/// Hints each ready endpoint at one zone: its own, unless it is lent to a zone that is short.
pub fn share_out(drafts: &mut [Draft<'_>], nodes: &[&Node]) -> Result<(), Obstacle> {
    let is_at_rest = !drafts.iter().any(Draft::is_changed);
    // Loans begin and end in the slices that are written anyway.
    drafts.sort_by_cached_key(|draft| !draft.is_changed());
    let endpoints = drafts.iter_mut().flat_map(|draft| &mut draft.endpoints);
    let (mut ready, others): (Vec<_>, Vec<_>) = endpoints.partition(|endpoint| endpoint.is_ready());
    let quotas = quotas(nodes, ready.len())?;
    let residents = count(ready.iter().map(|endpoint| endpoint.zone.as_ref())).ok_or(Obstacle::Zoneless)?;

    // Stock breaks ties at random, so every sharing that it would let stand counts as right.
    let is_within_quota =
        |(zone, count): (&Name, &usize)| quotas.get(zone.as_str()).is_some_and(|it| *count <= it.most);
    let served = count(ready.iter().map(|endpoint| served_zone(endpoint)));
    if is_at_rest && served.is_some_and(|served| served.iter().all(is_within_quota)) {
        return Ok(());
    }
    others.into_iter().for_each(|endpoint| endpoint.hints = None);
    let (lenders, borrowers) = loans(&quotas, &residents);
    lend(&mut ready, lenders, borrowers);
    Ok(())
}

fn quotas<'a>(nodes: &[&'a Node], endpoints: usize) -> Result<Quotas<'a>, Obstacle> {
    let mut cpus: BTreeMap<&str, f64> = BTreeMap::new();
    for (node, capacity) in nodes.iter().filter_map(|node| Some((node, capacity(node)?))) {
        *cpus.entry(node.zone().filter(|_| capacity > 0).ok_or(Obstacle::Nodes)?).or_default() +=
            capacity as f64;
    }
    let (zones, total) = (cpus.len(), cpus.values().sum::<f64>());
    if zones < 2 {
        return Err(Obstacle::Nodes);
    } else if endpoints < zones {
        return Err(Obstacle::TooFew { endpoints, zones });
    }
    let exact = |cpus: f64| cpus / total * endpoints as f64;
    let fewest = |cpus: f64| (exact(cpus) * (1.0 / MOST_LOAD)).ceil();
    let needed: usize = cpus.values().map(|cpus| fewest(*cpus) as usize).sum();
    let slack = endpoints.checked_sub(needed).ok_or(Obstacle::Overload { endpoints, zones })?;
    let quota = |cpus| Quota { ideal: exact(cpus).max(fewest(cpus)), most: fewest(cpus) as usize + slack };
    Ok(cpus.into_iter().map(|(zone, cpus)| (zone, quota(cpus))).collect())
}

/// How many endpoints each zone lends, and how many each borrows. The richest gives to the poorest for as long as
/// that brings both nearer to their ideal.
fn loans(quotas: &Quotas<'_>, residents: &Counts) -> (Counts, Counts) {
    let surplus = |zone: &str, quota: &Quota| residents.get(zone).copied().unwrap_or(0) as f64 - quota.ideal;
    let mut zones: Vec<_> = quotas.iter().map(|(zone, quota)| (*zone, surplus(zone, quota))).collect();
    let (mut lenders, mut borrowers) = (Counts::new(), Counts::new());
    loop {
        zones.sort_by(|a, b| a.1.total_cmp(&b.1));
        let [(poorest, poor), .., (richest, rich)] = &mut zones[..] else { break };
        if rich.min(-*poor) < 0.5 || rich.max(-*poor) < 1.0 {
            break;
        }
        (*rich, *poor) = (*rich - 1.0, *poor + 1.0);
        *lenders.entry((*richest).into()).or_default() += 1;
        *borrowers.entry((*poorest).into()).or_default() += 1;
    }
    (lenders, borrowers)
}

/// Loans that are still wanted stand, from the back. New ones are made from the front.
fn lend(ready: &mut [&mut Endpoint], mut lenders: Counts, mut borrowers: Counts) {
    let mut book = |endpoint: &Endpoint, to: Option<&Name>| {
        let offered = lenders.get_mut(endpoint.zone.as_ref()?).filter(|offered| **offered > 0)?;
        let mut borrowers = borrowers.iter_mut();
        let (zone, wanted) =
            borrowers.find(|(zone, wanted)| **wanted > 0 && to.is_none_or(|to| to == *zone))?;
        (*offered, *wanted) = (*offered - 1, *wanted - 1);
        Some(zone.clone())
    };
    let standing: Vec<_> =
        ready.iter().rev().map(|endpoint| book(endpoint, Some(served_zone(endpoint)?))).collect();
    for (endpoint, standing) in ready.iter_mut().zip(standing.into_iter().rev()) {
        let borrower = standing.or_else(|| book(endpoint, None));
        endpoint.hints = Hints::new(borrower.as_deref().or(endpoint.zone.as_deref()), None);
    }
}

fn served_zone(endpoint: &Endpoint) -> Option<&Name> {
    let hints = endpoint.hints.as_ref()?;
    match (&*hints.for_zones, &*hints.for_nodes) {
        ([Named { name }], []) => Some(name),
        _ => None,
    }
}

/// `None` if any zone is missing.
fn count<'a>(zones: impl Iterator<Item = Option<&'a Name>>) -> Option<Counts> {
    let mut counts = Counts::new();
    for zone in zones {
        *counts.entry(zone?.clone()).or_default() += 1;
    }
    Some(counts)
}
