//! Gives each of several places a device of its own. Augmenting paths find a way whenever there is one, and do not
//! take exponential time when there is none.

/// Returns each place's device. Of the devices that `suits` a place, the first free one is preferred.
pub fn assign<E>(
    places: usize,
    devices: usize,
    mut suits: impl FnMut(usize, usize) -> Result<bool, E>,
) -> Result<Option<Vec<usize>>, E> {
    let mut holders = vec![None; devices];
    for place in 0..places {
        if !settle(place, &mut holders, &mut vec![false; devices], &mut suits)? {
            return Ok(None);
        }
    }
    let mut chosen = vec![0; places];
    for (device, holder) in holders.into_iter().enumerate() {
        holder.into_iter().for_each(|place| chosen[place] = device);
    }
    Ok(Some(chosen))
}

fn settle<E>(
    place: usize,
    holders: &mut [Option<usize>],
    tried: &mut [bool],
    suits: &mut impl FnMut(usize, usize) -> Result<bool, E>,
) -> Result<bool, E> {
    for wants_free in [true, false] {
        for device in 0..holders.len() {
            if holders[device].is_none() != wants_free || tried[device] || !suits(place, device)? {
                continue;
            }
            tried[device] = true;
            if holders[device].map_or(Ok(true), |holder| settle(holder, holders, tried, suits))? {
                holders[device] = Some(place);
                return Ok(true);
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn is_possible(suits: &[Vec<bool>], taken: u32) -> bool {
        let Some((first, rest)) = suits.split_first() else { return true };
        (0..first.len()).any(|at| first[at] && taken & 1 << at == 0 && is_possible(rest, taken | 1 << at))
    }

    #[test]
    fn it_finds_a_way_exactly_when_trying_everything_does() {
        let (mut rng, mut outcomes) = (StdRng::seed_from_u64(1), BTreeSet::new());
        for _ in 0..2000 {
            let (places, devices) = (rng.random_range(0..6), rng.random_range(0..7));
            let suits: Vec<Vec<_>> =
                (0..places).map(|_| (0..devices).map(|_| rng.random_bool(0.4)).collect()).collect();
            let found = assign(places, devices, |place, device| Ok::<_, ()>(suits[place][device])).unwrap();
            assert_eq!(found.is_some(), is_possible(&suits, 0), "{suits:?}");
            outcomes.insert(found.is_some());
            if let Some(chosen) = found {
                assert!(chosen.iter().enumerate().all(|(place, device)| suits[place][*device]));
                assert_eq!(BTreeSet::from_iter(chosen).len(), places);
            }
        }
        assert_eq!(outcomes.len(), 2);
    }
}
