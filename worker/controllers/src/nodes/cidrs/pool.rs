//! Finds free blocks in an address range. It is built anew from the Nodes for each plan, so it cannot drift.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bulkhead_support::ip::number;
use ipnet::IpNet;

/// A range, and the prefix length of the blocks that it is cut into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool {
    pub range: IpNet,
    block_prefix: u8,
}

impl Pool {
    /// `None` if no such block fits in the range.
    pub fn new(range: IpNet, block_prefix: u8) -> Option<Self> {
        let fits = (range.prefix_len().max(1)..=range.max_prefix_len()).contains(&block_prefix);
        fits.then(|| Self { range: range.trunc(), block_prefix })
    }

    pub fn overlaps(&self, other: &IpNet) -> bool {
        self.range.contains(other) || other.contains(&self.range)
    }

    /// The blocks that overlap nothing in `taken`. They start behind `last` and wrap around, so that a block
    /// that was just given back, and may still have routes, is used again as late as possible.
    pub fn free_blocks(self, taken: &[IpNet], last: Option<IpNet>) -> impl Iterator<Item = IpNet> + use<> {
        let (first, end) = self.span(&self.range);
        let mut spans: Vec<_> =
            taken.iter().filter(|net| self.overlaps(net)).map(|net| self.span(net)).collect();
        spans.sort_unstable();
        let mut gaps = Vec::new();
        let mut next = Some(first);
        for (from, to) in spans {
            gaps.extend(next.filter(|next| *next < from).map(|next| (next, from - 1)));
            next = next.and_then(|next| Some(next.max(to.checked_add(1)?)));
        }
        gaps.extend(next.map(|next| (next, end)));

        let start = last
            .filter(|last| self.overlaps(last))
            .map_or(first, |last| self.span(&last).1.saturating_add(1));
        let behind: Vec<_> = gaps.iter().map(|&(from, to)| from.max(start)..=to).collect();
        let before =
            gaps.into_iter().map(move |(from, to)| (from..=to).take_while(move |index| *index < start));
        behind.into_iter().flatten().chain(before.flatten()).filter_map(move |index| self.block(index))
    }

    /// How many blocks an overlapping range touches.
    pub fn blocks_in(&self, net: &IpNet) -> f64 {
        let (first, last) = self.span(net);
        (last - first) as f64 + 1.0
    }

    fn host_bits(&self) -> u8 {
        self.range.max_prefix_len() - self.block_prefix
    }

    /// The first and last of the pool's blocks that an overlapping range touches.
    fn span(&self, net: &IpNet) -> (u128, u128) {
        let inner = if net.contains(&self.range) { &self.range } else { net };
        (number(inner.network()) >> self.host_bits(), number(inner.broadcast()) >> self.host_bits())
    }

    fn block(&self, index: u128) -> Option<IpNet> {
        let bits = index << self.host_bits();
        let address = match self.range {
            IpNet::V4(_) => IpAddr::V4(Ipv4Addr::from_bits(bits.try_into().ok()?)),
            IpNet::V6(_) => IpAddr::V6(Ipv6Addr::from_bits(bits)),
        };
        IpNet::new(address, self.block_prefix).ok()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_free_blocks_are_exactly_those_that_overlap_nothing_taken() {
        let mut rng = StdRng::seed_from_u64(1);
        for (range, around, block_prefix) in [
            ("10.0.16.0/20", "10.0.0.0/18", 24),
            ("ffff:ffff:ffff:fff0::/60", "ffff:ffff:ffff:ffc0::/58", 64),
        ] {
            let (range, around): (IpNet, IpNet) = (range.parse().unwrap(), around.parse().unwrap());
            let candidates: Vec<_> = (block_prefix - 5..=block_prefix + 1)
                .flat_map(|prefix| around.subnets(prefix).unwrap())
                .collect();
            for _ in 0..300 {
                let count = rng.random_range(0..30);
                let taken: Vec<_> =
                    (0..count).map(|_| candidates[rng.random_range(0..candidates.len())]).collect();
                let is_free =
                    |block: &IpNet| !taken.iter().any(|net| net.contains(block) || block.contains(net));
                let mut expected: Vec<_> = range.subnets(block_prefix).unwrap().collect();
                let last = rng.random_range(0..expected.len());
                let found: Vec<_> = Pool::new(range, block_prefix)
                    .unwrap()
                    .free_blocks(&taken, Some(expected[last]))
                    .collect();
                expected.rotate_left(last + 1);
                expected.retain(is_free);
                assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn a_huge_pool_costs_nothing_until_it_is_used() {
        let pool = Pool::new("fd00::/8".parse().unwrap(), 120).unwrap();
        assert_eq!(pool.free_blocks(&["fd00::/16".parse().unwrap()], None).next(), "fd01::/120".parse().ok());
    }
}
