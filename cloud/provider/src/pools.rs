//! The addresses that the static provider may give to Services.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bulkhead_support::ip::number;
use bulkhead_views::ip::Family;
use ipnet::IpNet;
use serde::Deserialize;

/// Ranges that do not overlap. Each is written as a CIDR, as `FIRST-LAST` or as one address.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Pools(Vec<Range>);

#[derive(Clone, Copy, Debug)]
struct Range {
    family: Family,
    first: u128,
    last: u128,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(network) = text.trim().parse::<IpNet>() {
            let (family, first, last) =
                (Family::of(network.addr()), number(network.network()), number(network.broadcast()));
            // Hosts use neither a subnet's first address nor, in IPv4, its last.
            let margin = u128::from(last - first > 1);
            return Some(Self {
                family,
                first: first + margin,
                last: if family == Family::IPv4 { last - margin } else { last },
            });
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last): (IpAddr, IpAddr) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first.is_ipv4() == last.is_ipv4() && first <= last).then(|| Self {
            family: Family::of(first),
            first: number(first),
            last: number(last),
        })
    }

    fn address(self, number: u128) -> IpAddr {
        match (self.family, u32::try_from(number)) {
            (Family::IPv4, Ok(bits)) => Ipv4Addr::from_bits(bits).into(),
            _ => Ipv6Addr::from_bits(number).into(),
        }
    }

    fn size(self) -> u128 {
        (self.last - self.first).saturating_add(1)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadPools {
    #[error("the pool {0:?} is not a CIDR, a rising FIRST-LAST range or an address")]
    Malformed(String),
    #[error("the pools {0:?} and {1:?} overlap")]
    Overlap(String, String),
}

impl TryFrom<Vec<String>> for Pools {
    type Error = BadPools;

    fn try_from(texts: Vec<String>) -> Result<Self, BadPools> {
        let mut ranges: Vec<Range> = Vec::new();
        for text in &texts {
            let range = Range::parse(text).ok_or_else(|| BadPools::Malformed(text.clone()))?;
            let overlaps = |other: &Range| {
                other.family == range.family && other.first <= range.last && range.first <= other.last
            };
            if let Some(earlier) = ranges.iter().position(overlaps) {
                return Err(BadPools::Overlap(texts[earlier].clone(), text.clone()));
            }
            ranges.push(range);
        }
        Ok(Self(ranges))
    }
}

impl Pools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, family: Family) -> bool {
        self.0.iter().any(|range| range.family == family)
    }

    pub fn contains(&self, ip: IpAddr) -> bool {
        self.0
            .iter()
            .any(|range| range.family == Family::of(ip) && (range.first..=range.last).contains(&number(ip)))
    }

    /// Each address of a family once, pool by pool. `seed` chooses where each pool is entered, so that workers
    /// seldom reach for the same one.
    pub fn addresses(&self, family: Family, seed: u64) -> impl Iterator<Item = IpAddr> {
        self.0.iter().filter(move |range| range.family == family).flat_map(move |range| {
            let start = range.first + u128::from(seed) % range.size();
            (start..=range.last).chain(range.first..start).map(|number| range.address(number))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn pools(texts: &[&str]) -> Result<Pools, BadPools> {
        Pools::try_from(texts.iter().map(|text| (*text).to_owned()).collect::<Vec<_>>())
    }

    #[test]
    fn a_subnet_keeps_back_the_addresses_that_hosts_do_not_use() {
        let pools = pools(&[
            "192.0.2.0/30",
            "192.0.2.8/31",
            "192.0.2.20 - 192.0.2.21",
            "192.0.2.255",
            "2001:db8::/126",
        ])
        .unwrap();
        let all = |family| pools.addresses(family, 0).map(|ip| ip.to_string()).collect::<Vec<_>>();
        assert_eq!(
            all(Family::IPv4),
            ["1", "2", "8", "9", "20", "21", "255"].map(|end| format!("192.0.2.{end}"))
        );
        assert_eq!(all(Family::IPv6), ["2001:db8::1", "2001:db8::2", "2001:db8::3"]);
    }

    #[test]
    fn bad_and_overlapping_pools_are_refused() {
        for bad in ["", "pool", "10.0.0.0/33", "10.0.0.9-10.0.0.1", "10.0.0.1-::1", "10.0.0.1-"] {
            assert!(pools(&[bad]).unwrap_err().to_string().contains("is not a CIDR"), "{bad}");
        }
        assert!(pools(&["10.0.0.0/24", "10.0.0.254-10.0.1.9"]).unwrap_err().to_string().contains("overlap"));
        let everything = pools(&["0.0.0.0/0", "::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"]).unwrap();
        assert!(everything.addresses(Family::IPv6, u64::MAX).next().is_some());
    }

    #[test]
    fn any_seed_reaches_every_address_once() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let (first, size) = (random.random::<u32>() >> 1, random.random_range(1..300));
            let pools =
                pools(&[&format!("{}-{}", Ipv4Addr::from(first), Ipv4Addr::from(first + size - 1))]).unwrap();
            let all: Vec<_> = pools.addresses(Family::IPv4, random.random()).collect();
            assert_eq!((all.len(), BTreeSet::from_iter(&all).len()), (size as usize, size as usize));
            assert!(all.iter().all(|ip| pools.contains(*ip)));
        }
    }
}
