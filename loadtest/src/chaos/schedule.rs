//! Draws the faults of a run from its seed.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::blow::{Blow, Links, Role, describe};
use super::options::{ETCD_MEMBERS, Options};

/// Each kind of fault, and how often it is drawn.
pub const KINDS: [(Role, Blow, u32); 30] = [
    (Role::Worker, Blow::Kill, 6),
    (Role::Worker, Blow::Terminate, 4),
    (Role::Worker, Blow::Pause, 6),
    (Role::Worker, Blow::Cut(Links::Uplinks), 3),
    (Role::Worker, Blow::Cut(Links::ApiServer), 2),
    (Role::Worker, Blow::Freeze(Links::Uplinks), 3),
    (Role::Worker, Blow::Freeze(Links::ApiServer), 2),
    (Role::Worker, Blow::Freeze(Links::All), 6),
    (Role::Worker, Blow::Silence, 1),
    (Role::Worker, Blow::Answer(401), 1),
    (Role::Worker, Blow::Answer(403), 1),
    (Role::Worker, Blow::Answer(429), 1),
    (Role::Worker, Blow::FailWrites, 1),
    (Role::Worker, Blow::HoldWatches, 2),
    (Role::Relay, Blow::Kill, 4),
    (Role::Relay, Blow::Pause, 3),
    (Role::Relay, Blow::Freeze(Links::ApiServer), 1),
    (Role::Relay, Blow::HoldWatches, 2),
    (Role::Coordinator, Blow::Kill, 6),
    (Role::Coordinator, Blow::Pause, 5),
    (Role::Coordinator, Blow::Cut(Links::Uplinks), 3),
    (Role::Coordinator, Blow::Freeze(Links::ApiServer), 3),
    (Role::EtcdMember, Blow::Kill, 4),
    (Role::EtcdMember, Blow::Pause, 3),
    (Role::EtcdMember, Blow::Freeze(Links::Uplinks), 3),
    (Role::ApiServer, Blow::Kill, 1),
    (Role::ApiServer, Blow::Slow, 1),
    (Role::SecondApiServer, Blow::Lag, 1),
    (Role::Webhook, Blow::Cut(Links::All), 1),
    (Role::Webhook, Blow::Freeze(Links::All), 1),
];

/// Without an apiserver nothing can be written wrongly, so faults are not wasted on the time of its start.
const APISERVER_START: Duration = Duration::from_secs(4);

/// One gray fault in three lasts up to this long, so that some end before, some as and some after the shards are taken.
const LONGEST_GRAY: Duration = Duration::from_secs(18);

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub role: Role,
    pub index: usize,
    pub blow: Blow,
    /// From the start of the run.
    pub at: Duration,
    pub lasts: Duration,
}

impl Fault {
    pub fn kind(&self) -> String {
        describe(self.role, self.blow)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (number {}, for {:.1?})", self.kind(), self.index, self.lasts)
    }
}

/// Faults overlap, but never on one process.
pub fn draw(options: &Options, workers: usize, relays: usize, rng: &mut StdRng) -> Vec<Fault> {
    let (lease, pace) = (Duration::from_secs(options.lease), Duration::from_millis(options.fault_ms as u64));
    let mut one_of_each: Vec<_> =
        KINDS.into_iter().filter(|(role, ..)| *role != Role::Relay || relays > 0).collect();
    let weighted: Vec<_> =
        one_of_each.iter().flat_map(|kind| std::iter::repeat_n(*kind, kind.2 as usize)).collect();
    one_of_each.shuffle(rng);
    let (mut faults, mut now, mut busy_until) = (Vec::new(), Duration::ZERO, HashMap::new());
    while faults.len() < options.faults
        && let Some((role, blow, _)) = one_of_each.pop().or_else(|| weighted.choose(rng).copied())
    {
        let count = match role {
            Role::Worker => workers,
            Role::Relay => relays,
            Role::Coordinator => options.coordinators,
            Role::EtcdMember => ETCD_MEMBERS,
            Role::ApiServer | Role::SecondApiServer | Role::Webhook => 1,
        };
        now += pace.mul_f64(rng.random_range(0.0..2.0));
        let free_at = |index: usize| busy_until.get(&(role, index)).map_or(now, |&until| now.max(until));
        let first = rng.random_range(0..count);
        let index = (first..first + count).map(|index| index % count).min_by_key(|&index| free_at(index));
        let index = index.unwrap_or(first);
        now = free_at(index);
        // Some end before the lease does, some just as it does, and most well after a successor has begun.
        let lasts = match (role, blow) {
            (Role::ApiServer, Blow::Kill) => Duration::ZERO,
            (Role::Worker, _) if blow.is_gray() && rng.random_ratio(1, 3) => {
                LONGEST_GRAY.mul_f64(rng.random_range(0.4..1.0))
            }
            _ => lease.mul_f64(rng.random_range(0.2..3.0)),
        };
        faults.push(Fault { role, index, blow, at: now, lasts });
        busy_until.insert((role, index), now + lasts);
        if (role, blow) == (Role::ApiServer, Blow::Kill) {
            now += APISERVER_START;
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::Parser;
    use rand::SeedableRng;

    use super::*;

    fn schedule(seed: u64) -> Vec<Fault> {
        draw(&Options::parse_from(["chaos"]), 3, 2, &mut StdRng::seed_from_u64(seed))
    }

    #[test]
    fn the_seed_fixes_the_faults() {
        assert_eq!(schedule(1), schedule(1));
        assert_ne!(schedule(1), schedule(2));
    }

    #[test]
    fn every_kind_comes_first_and_no_process_has_two_faults_at_once() {
        for faults in (0..20).map(schedule) {
            assert_eq!(faults.len(), 200);
            assert_eq!(
                faults[..KINDS.len()].iter().map(Fault::kind).collect::<BTreeSet<_>>().len(),
                KINDS.len()
            );
            for (position, fault) in faults.iter().enumerate() {
                let mut later = faults[position + 1..]
                    .iter()
                    .filter(|it| (it.role, it.index) == (fault.role, fault.index));
                assert!(later.all(|it| it.at >= fault.at + fault.lasts));
            }
        }
    }
}
