//! Finds the namespace, or the duty, that workers keep dying of, and holds it back.
//!
//! Whatever is at fault was held by every victim, so each death narrows the suspects to what that victim held. From the
//! third on they are divided into lots on different workers, which narrows them as fast as can be while all are served.
//! That would single out some namespace after any run of deaths, so the last suspect has to confirm it with more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_model::shard::{HashRange, Space};
use bulkhead_support::backoff::Backoff;
use tokio::time::Instant;

use super::clock::Clock;
use super::deaths::Death;
use crate::planner::{Lot, Roster};
use crate::streaks::Streaks;
use crate::table::{Regime, Suspect, Table};
use crate::territory::Territory;

/// The names of the cluster's namespaces, by hash.
pub type Namespaces = BTreeMap<u64, String>;

/// Deaths before the suspects are divided, and before one is held back. Of those, so many must come while it is alone.
const DIVIDE_FROM: u32 = 3;
const HOLD_BACK_FROM: u32 = 6;
const CONFIRMATIONS: u32 = 2;

/// After so many deaths, the last worker is given no suspects for a while, in the hope that another comes back.
const SPARE_THE_LAST_FROM: u32 = 4;
const WAIT_FOR_ANOTHER: Duration = Duration::from_secs(15);
/// After so many, it is given one lot at a time.
const TAKE_TURNS_FROM: u32 = 5;

/// A suspect that is held for this long without a death is cleared; likewise one that has been held back.
const CLEARED_AFTER: Duration = Duration::from_secs(30);
const PARDONED_AFTER: Duration = Duration::from_secs(120);
const PAUSES: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(600));

const MOST_LOTS: usize = 16;
const MOST_CASES: usize = 32;

#[derive(Default)]
pub struct Inquest {
    /// They have no suspects in common. `None` before the first decision.
    cases: Option<Vec<Case>>,
    /// Of the suspects whose caches some live worker has filled.
    borne: Streaks,
}

/// A run of deaths that may have one cause.
struct Case {
    suspects: Territory,
    deaths: u32,
    victims: BTreeSet<String>,
    last_death: Instant,
    phase: Phase,
}

enum Phase {
    /// The suspects have not been divided since the last death.
    Undivided,
    Divided(Vec<Territory>),
    Alone {
        namespace: Option<String>,
        confirmations: u32,
    },
    /// It is tried again after the pause.
    Guilty {
        namespace: Option<String>,
        pause: Duration,
        pauses: Backoff,
    },
}

impl Inquest {
    pub fn wants_namespaces(&self) -> bool {
        self.cases.iter().flatten().any(|case| case.deaths + 1 >= DIVIDE_FROM)
    }

    pub fn decide(
        &mut self,
        table: &Table,
        roster: &Roster,
        deaths: Vec<Death>,
        namespaces: Option<&Namespaces>,
        clock: &mut Clock,
    ) -> Vec<Lot> {
        let now = clock.now;
        let cases = self.cases.get_or_insert_with(|| Case::inherited(table, now));
        deaths.into_iter().for_each(|death| explain(cases, death, now));

        let suspected =
            table.rows.iter().filter(|row| cases.iter().any(|case| case.suspects.overlaps(&row.shard)));
        self.borne
            .update(suspected.filter(|row| roster.members.measure(row).is_some()).map(|row| &row.shard), now);
        for case in cases.iter_mut() {
            if let Some(namespaces) = namespaces {
                case.divide(table, namespaces, roster.workers().len());
            }
            case.clear(table, &self.borne, clock);
        }
        cases.retain(|case| !case.suspects.is_empty());
        cases.sort_by_key(|case| std::cmp::Reverse(case.deaths));
        cases.truncate(MOST_CASES);
        cases.iter().flat_map(|case| case.lots(roster.workers().len(), clock)).collect()
    }
}

/// Lays a death to the longest run that can explain it, or else begins a new one.
fn explain(cases: &mut Vec<Case>, death: Death, now: Instant) {
    let explaining = cases.iter_mut().filter(|case| !case.suspects.intersection(&death.held).is_empty());
    let longest = explaining.max_by_key(|case| case.deaths);
    let is_explained = longest.as_ref().is_some_and(|case| case.deaths >= DIVIDE_FROM);
    match longest {
        Some(case) => case.add(death, now),
        None => {
            let (victims, phase) = ([death.worker].into(), Phase::Undivided);
            cases.push(Case { suspects: death.held, deaths: 1, victims, last_death: now, phase });
        }
    }
    // Workers die without it too.
    cases.retain(|case| is_explained || !matches!(case.phase, Phase::Alone { .. }));
}

impl Case {
    /// What an earlier planner was holding back starts its pause again.
    fn inherited(table: &Table, now: Instant) -> Vec<Self> {
        let case = |(shard, suspect): (_, &Suspect)| {
            let Regime::HeldBack(seconds) = suspect.regime else { return None };
            let (mut pauses, mut pause) = (PAUSES, Duration::ZERO);
            while pause.as_secs() < seconds && pauses.failures() < u32::BITS {
                pause = pauses.next_pause();
            }
            let phase = Phase::Guilty { namespace: suspect.namespace.clone(), pause, pauses };
            let (suspects, victims) = (Territory::of([shard]), BTreeSet::new());
            Some(Self { suspects, deaths: suspect.deaths, victims, last_death: now, phase })
        };
        table.trouble.suspects.iter().filter_map(case).collect()
    }

    fn add(&mut self, death: Death, now: Instant) {
        // The news of a death takes a lease, and that of an earlier holder's can come during the pause.
        if matches!(self.phase, Phase::Guilty { pause, .. } if now < self.last_death + pause) {
            return;
        }
        self.suspects = self.suspects.intersection(&death.held);
        self.victims.insert(death.worker);
        (self.deaths, self.last_death) = (self.deaths.saturating_add(1), now);
        match &mut self.phase {
            Phase::Undivided | Phase::Divided(_) => self.phase = Phase::Undivided,
            Phase::Alone { namespace, confirmations } => {
                *confirmations += u32::from(death.has_survivor || self.victims.len() == 1);
                if *confirmations >= CONFIRMATIONS && self.deaths >= HOLD_BACK_FROM {
                    let mut pauses = PAUSES;
                    self.phase =
                        Phase::Guilty { namespace: namespace.take(), pause: pauses.next_pause(), pauses };
                }
            }
            Phase::Guilty { pause, pauses, .. } => *pause = pauses.next_pause(),
        }
    }

    fn divide(&mut self, table: &Table, namespaces: &Namespaces, workers: usize) {
        if !matches!(self.phase, Phase::Undivided) || self.deaths < DIVIDE_FROM {
            return;
        }
        let ranges = self.suspects.in_space(Space::Namespace).iter();
        let hashes = ranges.flat_map(|range| namespaces.range(range.first()..=range.last()));
        let others = table.rows.iter().map(|row| &row.shard);
        let others =
            others.filter(|shard| shard.space() != Space::Namespace && self.suspects.overlaps(shard));
        let indivisibles: Vec<_> = (hashes.map(|(hash, _)| (Space::Namespace, HashRange::single(*hash))))
            .chain(others.map(|shard| (shard.space(), shard.range())))
            .collect();

        let lot = |some: &[_]| Territory::from_iter(some.iter().copied()).span().intersection(&self.suspects);
        let size = indivisibles.len().div_ceil(workers.clamp(2, MOST_LOTS)).max(1);
        let lots: Vec<_> = indivisibles.chunks(size).map(lot).collect();
        // What lies between the lots has no namespace in it.
        let between = lots.iter().fold(self.suspects.clone(), |rest, lot| rest.without(lot));
        self.suspects = self.suspects.without(&between);
        self.phase = match indivisibles[..] {
            [(space, range)] => {
                let namespace = namespaces.get(&range.first()).filter(|_| space == Space::Namespace).cloned();
                Phase::Alone { namespace, confirmations: 0 }
            }
            _ => Phase::Divided(lots),
        };
    }

    /// Lets go of the suspects that have done no harm for long enough.
    fn clear(&mut self, table: &Table, borne: &Streaks, clock: &mut Clock) {
        let needed = if matches!(self.phase, Phase::Guilty { .. }) { PARDONED_AFTER } else { CLEARED_AFTER };
        let mut is_harmless = |lot: &Territory| {
            let mut rows = table.rows.iter().filter(|row| lot.overlaps(&row.shard));
            let since =
                rows.try_fold(self.last_death, |since, row| Some(since.max(borne.since(&row.shard)?)));
            since.is_some_and(|since| clock.is_past(since + needed))
        };
        match &mut self.phase {
            Phase::Divided(lots) => {
                for lot in lots.extract_if(.., |lot| is_harmless(lot)) {
                    self.suspects = self.suspects.without(&lot);
                }
            }
            _ if is_harmless(&self.suspects) => self.suspects = Territory::default(),
            _ => {}
        }
    }

    fn lots(&self, workers: usize, clock: &mut Clock) -> Vec<Lot> {
        let lot = |territory: &Territory, namespace: &Option<String>, regime| Lot {
            territory: territory.clone(),
            suspect: Suspect { deaths: self.deaths, namespace: namespace.clone(), regime },
        };
        let spares_the_last = workers <= 1
            && self.victims.len() > 1
            && self.deaths >= SPARE_THE_LAST_FROM
            && !clock.is_past(self.last_death + WAIT_FOR_ANOTHER);
        let takes_turns = workers <= 1 && self.deaths >= TAKE_TURNS_FROM;
        let regime = |turn: usize| {
            if spares_the_last || (takes_turns && turn > 0) { Regime::Waiting } else { Regime::Tried }
        };
        match &self.phase {
            Phase::Undivided => Vec::new(),
            Phase::Divided(lots) => {
                lots.iter().enumerate().map(|(turn, it)| lot(it, &None, regime(turn))).collect()
            }
            Phase::Guilty { namespace, pause, .. } if !clock.is_past(self.last_death + *pause) => {
                vec![lot(&self.suspects, namespace, Regime::HeldBack(pause.as_secs()))]
            }
            Phase::Alone { namespace, .. } | Phase::Guilty { namespace, .. } => {
                vec![lot(&self.suspects, namespace, regime(0))]
            }
        }
    }
}
