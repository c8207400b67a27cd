//! Which ranges each waiting Node is offered.
//!
//! A Node is offered the same ones until it has them, so a patch of unknown outcome can land at any time without
//! harm, and holds up no other Node.

use std::collections::BTreeMap;

use bulkhead_runtime::{Uid, View, World};
use bulkhead_views::Node;
use ipnet::IpNet;

use super::pool::Pool;

pub struct Offers {
    /// `None` for a Node that has had to give its offer up.
    by_node: BTreeMap<Uid, Option<Vec<IpNet>>>,
    /// The ranges that were last taken from the pools.
    last: Vec<IpNet>,
}

impl Offers {
    pub fn starting_after(last: Vec<IpNet>) -> Self {
        Self { by_node: BTreeMap::new(), last }
    }

    pub fn to(&self, node: &Node) -> Option<&[IpNet]> {
        self.by_node.get(&node.meta.uid)?.as_deref()
    }

    /// The offers for the Nodes that wait now, which are served in their order.
    pub fn renewed(&self, waiting: &[&Node], taken: &[IpNet], pools: &[Pool], world: &World<'_>) -> Self {
        let mut offers = Self::starting_after(self.last.clone());
        let is_free = |range: &IpNet| !taken.iter().any(|held| held.contains(range) || range.contains(held));
        let (mut standing, mut unserved) = (Vec::new(), Vec::new());
        for &node in waiting {
            let offer = self.to(node).filter(|ranges| ranges.iter().all(is_free));
            if offer.is_some() {
                standing.push(node)
            } else {
                unserved.push(node)
            }
            if self.by_node.contains_key(&node.meta.uid) {
                offers.by_node.insert(node.meta.uid.clone(), offer.map(<[_]>::to_vec));
            }
        }
        unserved.sort_by_key(|node| self.by_node.contains_key(&node.meta.uid));

        let offered = offers.by_node.values().flatten().flatten();
        let unavailable: Vec<_> = taken.iter().chain(offered).copied().collect();
        let last_in = |pool: &Pool| self.last.iter().copied().find(|range| pool.overlaps(range));
        let mut free: Vec<_> =
            pools.iter().map(|pool| pool.free_blocks(&unavailable, last_in(pool))).collect();
        // When the pools are used up, a Node that did not take its offer must not keep it from one that would.
        standing.retain(|node| world.late_writes_to(Node::KIND, "", &node.meta.name).is_none());
        for node in unserved {
            let ranges = if let Some(fresh) = free.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()
            {
                offers.last.clone_from(&fresh);
                Some(fresh)
            } else if let Some(loser) = standing.pop() {
                // Its patch may have landed late, and not be in the cache yet.
                world.insist_on_fresh_lists();
                offers.by_node.insert(loser.meta.uid.clone(), None).flatten()
            } else {
                break;
            };
            offers.by_node.insert(node.meta.uid.clone(), ranges);
        }
        offers
    }
}
