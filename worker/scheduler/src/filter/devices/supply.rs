//! The devices that a node can reach.

use std::collections::{BTreeSet, HashSet};

use bulkhead_runtime::{Meta, World};
use bulkhead_views::devices::Pool;
use bulkhead_views::node_affinity::Terms;
use bulkhead_views::taints::{NO_EXECUTE, NO_SCHEDULE};
use serde::Deserialize;

use crate::filter::attempt::Attempt;
use crate::views::devices::{Device, DeviceId};
use crate::views::{DeviceClaim, Slice, TaintRule};

pub struct Offer<'a> {
    pub id: DeviceId,
    pub slice: &'a Slice,
    pub device: &'a Device,
    /// Nobody has it, and it has no taint.
    pub is_free: bool,
}

pub struct Stock<'a> {
    /// In the order of their drivers, pools and slices.
    pub offers: Vec<Offer<'a>>,
    /// No driver is half way through publishing.
    pub is_complete: bool,
}

pub struct Supply<'a> {
    world: &'a World<'a>,
    /// The slices that belong to no single node.
    shared: Vec<(&'a Slice, Option<Terms>)>,
    /// Given out, and not in the cache yet.
    promised: HashSet<&'a DeviceId>,
    rules: Vec<&'a TaintRule>,
}

impl<'a> Supply<'a> {
    pub fn new(attempt: Attempt<'a>) -> Self {
        let world = attempt.world;
        // A selector that cannot be read has no terms, and so admits no node.
        let terms =
            |slice: &Slice| Some(Terms::deserialize(slice.spec.node_selector.as_ref()?).unwrap_or_default());
        Self {
            world,
            shared: world
                .indexed::<Slice>(Slice::on_node(""))
                .into_iter()
                .map(|it| (it, terms(it)))
                .collect(),
            promised: attempt.pending_allocations().flat_map(|promise| &promise.devices).collect(),
            rules: world.all(),
        }
    }

    pub fn on(&self, node: &Meta) -> Stock<'a> {
        let shared = self.shared.iter().filter(|(_, terms)| terms.as_ref().is_none_or(|it| it.admit(node)));
        let mut slices = self.world.indexed::<Slice>(Slice::on_node(&node.name));
        slices.extend(shared.map(|(slice, _)| *slice));
        slices.sort_by_key(|it| (&it.spec.driver, &it.spec.pool.name, &it.meta.name));
        let mut stock = Stock { offers: Vec::new(), is_complete: true };
        for reached in
            slices.chunk_by(|a, b| (&a.spec.driver, &a.spec.pool.name) == (&b.spec.driver, &b.spec.pool.name))
        {
            let mut pool =
                self.world.indexed::<Slice>(Pool::index(&reached[0].spec.driver, &reached[0].spec.pool.name));
            let newest = pool.iter().map(|slice| slice.spec.pool.generation).max();
            let is_current = |slice: &&Slice| Some(slice.spec.pool.generation) == newest;
            pool.retain(is_current);
            let is_whole = pool.iter().all(|slice| slice.spec.pool.resource_slice_count == pool.len());
            let mut names = BTreeSet::new();
            let is_valid = pool.iter().flat_map(|slice| &slice.spec.devices).all(|it| names.insert(&it.name));
            stock.is_complete &= is_whole && is_valid;
            // Up to 1.34, kube-scheduler uses what there is of a pool.
            if is_valid && (is_whole || !self.world.is_at_least(35)) {
                stock
                    .offers
                    .extend(reached.iter().copied().filter(is_current).flat_map(|it| self.offers(it)));
            }
        }
        stock
    }

    fn offers(&self, slice: &'a Slice) -> impl Iterator<Item = Offer<'a>> {
        slice.spec.devices.iter().map(move |device| {
            let (driver, pool) = (slice.spec.driver.clone(), slice.spec.pool.name.clone());
            let id = DeviceId { driver, pool, device: device.name.clone() };
            let rules = self.rules.iter().map(|rule| &rule.spec).filter(|rule| {
                rule.device_selector
                    .as_ref()
                    .is_some_and(|it| it.may_select(&id.driver, &id.pool, &id.device))
            });
            let mut taints = device.taints.iter().chain(rules.map(|rule| &rule.taint));
            let is_free = !taints.any(|taint| [NO_SCHEDULE, NO_EXECUTE].contains(&taint.effect.as_str()))
                && !self.promised.contains(&id)
                && self.world.indexed::<DeviceClaim>(DeviceClaim::holding(&id)).is_empty();
            Offer { id, slice, device, is_free }
        })
    }
}
