//! Claims that wait for their first pod: the volume that each would get on a node, or whether one can be made there.

use std::collections::{HashMap, HashSet};

use bulkhead_runtime::Name;
use bulkhead_views::storage::Volume as SharedVolume;

use super::attempt::Attempt;
use crate::flights::Promise;
use crate::views::{Capacity, Claim, Driver, NodeFacts, StorageClass, Volume};

const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";

struct Need<'a> {
    key: &'a Name,
    claim: &'a Claim,
    class: &'a StorageClass,
    /// The node that its volume is already being made for.
    selected_node: Option<&'a str>,
    /// The smallest first.
    offers: Vec<&'a Volume>,
    /// Its one offer is already set aside for it.
    is_decided: bool,
    /// `None` if its driver does not say where there is room.
    capacities: Option<Vec<&'a Capacity>>,
}

pub struct Unbound<'a>(Vec<Need<'a>>);

impl<'a> Unbound<'a> {
    pub fn new(
        Attempt { flights, world, .. }: Attempt<'a>,
        mut claims: Vec<(&'a Name, &'a Claim, &'a StorageClass)>,
    ) -> Self {
        claims.sort_by_key(|(key, claim, _)| (claim.size(), *key));
        claims.dedup_by_key(|(key, ..)| *key);
        // The cache does not show these until their writes are done.
        let made = flights
            .values()
            .filter(|_| !claims.is_empty())
            .flat_map(|flight| flight.promises.iter().map(move |it| (it, &flight.node)));
        let by_claim: HashMap<_, _> =
            made.map(|(promise, node)| (&promise.claim, (&promise.volume, node))).collect();
        let taken: HashSet<_> = by_claim.values().filter_map(|(volume, _)| volume.as_ref()).collect();
        let need = |(key, claim, class): (&'a Name, &'a Claim, &'a StorageClass)| {
            let promised = by_claim.get(key).copied();
            let mut reserved = world.indexed::<Volume>(SharedVolume::for_claim(key)).into_iter();
            let decided = match promised {
                Some((Some(volume), _)) => world.readable::<Volume>(volume),
                _ => reserved.find(|volume| volume.is_meant_for(&claim.meta) && volume.can_hold(claim)),
            };
            let mut offers = decided.map_or_else(
                || {
                    let free = world.indexed::<Volume>(SharedVolume::free_in(&class.meta.name)).into_iter();
                    free.filter(|volume| volume.suits(claim) && !taken.contains(&volume.meta.name)).collect()
                },
                |volume| vec![volume],
            );
            offers.sort_by_key(|volume| volume.size());
            let reports_capacity = world
                .readable::<Driver>(&class.provisioner)
                .is_some_and(|driver| driver.spec.reports_capacity);
            Need {
                key,
                claim,
                class,
                selected_node: claim
                    .selected_node()
                    .or(promised.filter(|(volume, _)| volume.is_none()).map(|(_, node)| node.as_str())),
                offers,
                is_decided: decided.is_some(),
                capacities: reports_capacity.then(|| world.indexed(Capacity::of_class(&class.meta.name))),
            }
        };
        Self(claims.into_iter().map(need).collect())
    }

    /// One for each claim, or the reason why the node will not do.
    pub fn promises(&self, node: &NodeFacts) -> Result<Vec<Promise>, &'static str> {
        let mut promises = Vec::<Promise>::new();
        for need in &self.0 {
            let is_left = |volume: &Volume| {
                promises.iter().all(|promise| promise.volume.as_ref() != Some(&volume.meta.name))
            };
            let mut offers = need.offers.iter().filter(|_| need.selected_node.is_none());
            let volume = offers.find(|volume| volume.is_reachable_from(node) && is_left(volume));
            if volume.is_none() {
                need.check_provisioning(node)?;
            }
            promises.push(Promise {
                claim: need.key.clone(),
                volume: volume.map(|volume| volume.meta.name.clone()),
            });
        }
        Ok(promises)
    }
}

impl Need<'_> {
    fn check_provisioning(&self, node: &NodeFacts) -> Result<(), &'static str> {
        let is_elsewhere = self.selected_node.map_or(self.is_decided, |selected| selected != node.meta.name);
        if is_elsewhere || !self.class.provisions_for(&node.meta) {
            return Err(NO_VOLUME);
        }
        let has_room =
            self.capacities.as_ref().is_none_or(|all| all.iter().any(|it| it.holds(self.claim.size(), node)));
        if has_room { Ok(()) } else { Err("node(s) did not have enough free storage") }
    }
}
