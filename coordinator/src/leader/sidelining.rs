//! Takes a worker off the roster while it cannot work and another can. So an outage for all moves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use tokio::time::Instant;

use super::clock::Clock;
use crate::members::Members;
use crate::table::{MAX_SIDELINED, Table};

/// For how long a worker must be worse off than another.
const PATIENCE: Duration = Duration::from_secs(4);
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

impl Sidelining {
    pub fn decide(&mut self, table: &Table, members: &Members, clock: &mut Clock) -> BTreeSet<String> {
        let (workers, now) = (members.by_name(), clock.now);
        let is_any_healthy = workers.values().any(|(_, member)| member.is_admitted() && member.is_healthy());
        let is_unhealthy =
            |name: &str| workers.get(name).is_some_and(|(_, member)| member.problem().is_some());

        let inherited =
            || table.trouble.sidelined.iter().map(|name| (name.clone(), Case::sidelined())).collect();
        let cases = self.cases.get_or_insert_with(inherited);
        for name in workers.keys().filter(|name| is_any_healthy && is_unhealthy(name)) {
            cases
                .entry((*name).to_owned())
                .or_insert(Case { phase: Phase::Back { since: now }, probations: PROBATION });
        }
        cases.retain(|name, case| case.step(is_unhealthy(name), is_any_healthy, clock));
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
    fn step(&mut self, is_unhealthy: bool, is_any_healthy: bool, clock: &mut Clock) -> bool {
        let now = clock.now;
        self.phase = match self.phase {
            Phase::Sidelined { probation, .. } if is_unhealthy => {
                Phase::Sidelined { probation, fine_since: None }
            }
            Phase::Sidelined { probation, fine_since } => {
                match clock.is_past(fine_since.unwrap_or(now) + probation) {
                    true => Phase::Back { since: now },
                    false => Phase::Sidelined { probation, fine_since: fine_since.or(Some(now)) },
                }
            }
            phase if is_unhealthy && is_any_healthy => {
                let since = if let Phase::WorseOff { since } = phase { since } else { now };
                match clock.is_past(since + PATIENCE) {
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
