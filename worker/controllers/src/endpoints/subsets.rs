//! The canonical form of an Endpoints object's subsets, and its limit.

use std::collections::BTreeMap;

use super::order;
use super::views::{Address, Port, Subset};

const CAPACITY: usize = 1000;

/// Regrouping costs addresses times ports, which one hand-made object can bring to hundreds of millions.
const MOST_PAIRS: usize = 1_000_000;

/// Regroups subsets so that each port is in one, and ports with the same addresses share it. An address that is
/// given as both ready and not ready for a port is not ready. Beyond [`MOST_PAIRS`], they stay as they are.
pub fn repack(subsets: &[Subset]) -> Vec<Subset> {
    let pairs: usize = subsets.iter().map(|subset| subset.members().count() * subset.ports.len()).sum();
    if pairs > MOST_PAIRS {
        return subsets.to_vec();
    }
    let mut mentions: Vec<(&Address, bool, &[Port])> = (subsets.iter())
        .flat_map(|subset| subset.members().map(|(address, is_ready)| (address, is_ready, &subset.ports[..])))
        .collect();
    mentions.sort_by_key(|(address, ..)| address.identity());
    let by_address: Vec<_> = mentions.chunk_by(|a, b| a.0.identity() == b.0.identity()).collect();

    // `None` stands for "no ports", which a headless Service may have.
    let mut by_port: BTreeMap<Option<&Port>, Vec<(usize, bool)>> = BTreeMap::new();
    for (address, mentions) in by_address.iter().enumerate() {
        for (_, is_ready, ports) in *mentions {
            for port in ports.iter().map(Some).chain(ports.is_empty().then_some(None)) {
                let members = by_port.entry(port).or_default();
                match members.last_mut() {
                    Some((last, was_ready)) if *last == address => *was_ready &= is_ready,
                    _ => members.push((address, *is_ready)),
                }
            }
        }
    }
    let mut by_members: BTreeMap<_, Vec<Port>> = BTreeMap::new();
    for (port, members) in by_port {
        by_members.entry(members).or_default().extend(port.cloned());
    }

    let mut packed = Vec::new();
    for (members, ports) in by_members {
        let mut subset = Subset { ports, ..Subset::default() };
        for (address, is_ready) in members {
            subset.push(by_address[address][0].0.clone(), is_ready);
        }
        packed.push(subset);
    }
    order::sort_subsets(&mut packed);
    packed
}

/// Drops the addresses beyond the capacity, those that are not ready first. Returns whether there were any.
pub fn truncate(subsets: &mut Vec<Subset>) -> bool {
    let ready = share(CAPACITY, subsets.iter_mut().map(|subset| &mut subset.addresses).collect());
    let room = CAPACITY.saturating_sub(ready);
    let others = share(room, subsets.iter_mut().map(|subset| &mut subset.not_ready_addresses).collect());
    subsets.retain(|subset| subset.members().next().is_some());
    ready + others > CAPACITY
}

/// Shortens the lists in proportion until they fit in `room`, and returns how many addresses they had.
fn share(room: usize, lists: Vec<&mut Vec<Address>>) -> usize {
    let total: usize = lists.iter().map(|list| list.len()).sum();
    let mut left = room;
    for list in lists.into_iter().filter(|_| total > room) {
        // In floating point, so that it rounds as stock does.
        let part = (list.len() as f64 / total as f64 * room as f64).ceil() as usize;
        list.truncate(part.min(left));
        left -= list.len();
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsets_with_too_many_pairs_are_not_regrouped() {
        let address = |number| Address { ip: format!("fd00::{number}").into(), ..Address::default() };
        let ports: Vec<_> = (0..1000).map(|port| Port { port, ..Port::default() }).collect();
        let subset = |number| Subset {
            addresses: vec![address(number); 501],
            ports: ports.clone(),
            ..Subset::default()
        };
        let subsets = [subset(1), subset(2)];
        assert!(repack(&subsets) == subsets);
    }
}
