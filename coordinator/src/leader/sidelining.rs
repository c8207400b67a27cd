//! Takes a worker off the roster while it cannot work and another can. So an outage for all moves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use tokio::time::Instant;

use super::clock::Clock;
use crate::members::{Member, Members};
use crate::table::{MAX_SIDELINED, Table};

/// For how long a worker must be worse off than a healthy one, or than one that can at least do a part of the work.
const PATIENCE: Duration = Duration::from_secs(4);
const PATIENCE_AMONG_UNHEALTHY: Duration = Duration::from_secs(8);
/// For how long it must then be free of problems. That doubles whenever it relapses within the longest of these times.
const PROBATION: Backoff = Backoff::new(Duration::from_secs(5), LONGEST_PROBATION);
const LONGEST_PROBATION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Sidelining {
    /// By name, since a worker that cannot work often has to begin a new incarnation. `None` before the first decision.
    cases: Option<BTreeMap<String, Case>>,
}

struct Case {
    phase: Phase,
    probations: Backoff,
}

#[derive(Clone, Copy)]
enum Phase {
    WorseOff { since: Instant },
    Sidelined { probation: Duration, fine_since: Option<Instant> },
    Back { since: Instant },
}

/// How a worker fares beside the others.
#[derive(Clone, Copy, Default)]
struct Comparison {
    /// It has a problem, other than one that the workers on the roster have too and work in spite of.
    is_ailing: bool,
    /// Set if another is better off.
    patience: Option<Duration>,
}

impl Sidelining {
    pub fn decide(&mut self, table: &Table, members: &Members, clock: &mut Clock) -> BTreeSet<String> {
        let (workers, now) = (members.by_name(), clock.now);
        let admitted = || workers.values().map(|(_, member)| *member).filter(|member| member.is_admitted());
        let is_any_healthy = admitted().any(Member::is_healthy);
        let on_roster = admitted().filter(|member| !table.trouble.sidelined.contains(&member.profile.name));
        let borne: BTreeSet<_> = on_roster
            .filter_map(|member| Some(member.problem()?.cause))
            .filter(|cause| !cause.is_total())
            .collect();
        let compare = |name: &str| {
            let Some(problem) = workers.get(name).and_then(|(_, member)| member.problem()) else {
                return Comparison::default();
            };
            let patience = match is_any_healthy {
                true => Some(PATIENCE),
                false => (problem.cause.is_total() && !borne.is_empty()).then_some(PATIENCE_AMONG_UNHEALTHY),
            };
            Comparison { is_ailing: is_any_healthy || !borne.contains(&problem.cause), patience }
        };

        let inherited =
            || table.trouble.sidelined.iter().map(|name| (name.clone(), Case::sidelined())).collect();
        let cases = self.cases.get_or_insert_with(inherited);
        for name in workers.keys().filter(|name| compare(name).patience.is_some()) {
            cases
                .entry((*name).to_owned())
                .or_insert(Case { phase: Phase::Back { since: now }, probations: PROBATION });
        }
        cases.retain(|name, case| case.step(compare(name), clock));
        let sidelined = cases.iter().filter(|(_, case)| matches!(case.phase, Phase::Sidelined { .. }));
        sidelined.map(|(name, _)| name.clone()).take(MAX_SIDELINED).collect()
    }
}

impl Case {
    fn sidelined() -> Self {
        let mut probations = PROBATION;
        Self { phase: Phase::Sidelined { probation: probations.next_pause(), fine_since: None }, probations }
    }

    /// Returns whether it is still worth remembering.
    fn step(&mut self, Comparison { is_ailing, patience }: Comparison, clock: &mut Clock) -> bool {
        let now = clock.now;
        self.phase = match self.phase {
            Phase::Sidelined { probation, .. } if is_ailing => {
                Phase::Sidelined { probation, fine_since: None }
            }
            Phase::Sidelined { probation, fine_since } => {
                match clock.is_past(fine_since.unwrap_or(now) + probation) {
                    true => Phase::Back { since: now },
                    false => Phase::Sidelined { probation, fine_since: fine_since.or(Some(now)) },
                }
            }
            phase if let Some(patience) = patience => {
                let since = if let Phase::WorseOff { since } = phase { since } else { now };
                match clock.is_past(since + patience) {
                    true => Phase::Sidelined { probation: self.probations.next_pause(), fine_since: None },
                    false => Phase::WorseOff { since },
                }
            }
            Phase::WorseOff { .. } => Phase::Back { since: now },
            back @ Phase::Back { .. } => back,
        };
        !matches!(self.phase, Phase::Back { since } if clock.is_past(since + LONGEST_PROBATION))
    }
}
