//! Draws the faults of a run from its seed.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::options::{ETCD_MEMBERS, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Worker,
    Coordinator,
    EtcdMember,
    ApiServer,
}

/// A worker's uplinks lead to the coordinators, and a coordinator's to etcd. An etcd member's are the
/// coordinators' links to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Links {
    Uplinks,
    ApiServer,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blow {
    Kill,
    /// SIGTERM, and SIGKILL if it still runs when the fault ends.
    Terminate,
    Pause,
    /// Connections are closed.
    Cut(Links),
    /// Nothing passes, and what was sent meanwhile arrives afterwards.
    Freeze(Links),
}

/// Each kind of fault, and how often it is drawn.
pub const KINDS: [(Role, Blow, u32); 16] = [
    (Role::Worker, Blow::Kill, 6),
    (Role::Worker, Blow::Terminate, 4),
    (Role::Worker, Blow::Pause, 6),
    (Role::Worker, Blow::Cut(Links::Uplinks), 3),
    (Role::Worker, Blow::Cut(Links::ApiServer), 2),
    (Role::Worker, Blow::Freeze(Links::Uplinks), 3),
    (Role::Worker, Blow::Freeze(Links::ApiServer), 2),
    (Role::Worker, Blow::Freeze(Links::All), 6),
    (Role::Coordinator, Blow::Kill, 6),
    (Role::Coordinator, Blow::Pause, 5),
    (Role::Coordinator, Blow::Cut(Links::Uplinks), 3),
    (Role::Coordinator, Blow::Freeze(Links::ApiServer), 3),
    (Role::EtcdMember, Blow::Kill, 4),
    (Role::EtcdMember, Blow::Pause, 3),
    (Role::EtcdMember, Blow::Freeze(Links::Uplinks), 3),
    (Role::ApiServer, Blow::Kill, 1),
];

/// Without an apiserver nothing can be written wrongly, so faults are not wasted on the time of its start.
const APISERVER_START: Duration = Duration::from_secs(4);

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
        let role = match self.role {
            Role::Worker => "worker",
            Role::Coordinator => "coordinator",
            Role::EtcdMember => "etcd member",
            Role::ApiServer => "apiserver",
        };
        let peers = |links| match (links, self.role) {
            (Links::All, _) => "everything",
            (Links::ApiServer, _) => "the apiserver",
            (Links::Uplinks, Role::Coordinator) => "etcd",
            (Links::Uplinks, _) => "the coordinators",
        };
        match self.blow {
            Blow::Kill => format!("{role} killed"),
            Blow::Terminate => format!("{role} terminated"),
            Blow::Pause => format!("{role} paused"),
            Blow::Cut(links) => format!("{role} cut off from {}", peers(links)),
            Blow::Freeze(links) => format!("{role} silently cut off from {}", peers(links)),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (number {}, for {:.1?})", self.kind(), self.index, self.lasts)
    }
}

/// Faults overlap, but never on one process.
pub fn draw(options: &Options, workers: usize, rng: &mut StdRng) -> Vec<Fault> {
    let (lease, pace) = (Duration::from_secs(options.lease), Duration::from_millis(options.fault_ms as u64));
    let weighted: Vec<_> =
        KINDS.iter().flat_map(|kind| std::iter::repeat_n(*kind, kind.2 as usize)).collect();
    let mut one_of_each = KINDS.to_vec();
    one_of_each.shuffle(rng);
    let (mut faults, mut now, mut busy_until) = (Vec::new(), Duration::ZERO, HashMap::new());
    while faults.len() < options.faults
        && let Some((role, blow, _)) = one_of_each.pop().or_else(|| weighted.choose(rng).copied())
    {
        let count = match role {
            Role::Worker => workers,
            Role::Coordinator => options.coordinators,
            Role::EtcdMember => ETCD_MEMBERS,
            Role::ApiServer => 1,
        };
        now += pace.mul_f64(rng.random_range(0.0..2.0));
        let free_at = |index: usize| busy_until.get(&(role, index)).map_or(now, |&until| now.max(until));
        let first = rng.random_range(0..count);
        let index = (first..first + count).map(|index| index % count).min_by_key(|&index| free_at(index));
        let index = index.unwrap_or(first);
        now = free_at(index);
        // Some end before the lease does, some just as it does, and most well after a successor has begun.
        let lasts =
            if role == Role::ApiServer { Duration::ZERO } else { lease.mul_f64(rng.random_range(0.2..3.0)) };
        faults.push(Fault { role, index, blow, at: now, lasts });
        busy_until.insert((role, index), now + lasts);
        if role == Role::ApiServer {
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
        draw(&Options::parse_from(["chaos"]), 3, &mut StdRng::seed_from_u64(seed))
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
