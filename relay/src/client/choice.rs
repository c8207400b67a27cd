//! Which relay a topic is read from, without input or output.
//!
//! A relay is left at the first sign of trouble, and returned to after a random pause, so that workers come one by one.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use bulkhead_feeds::Version;
use bulkhead_proto::relay::{Pulse, Stage};
use bulkhead_support::backoff::Backoff;
use tokio::time::Instant;

/// How long a worker that has just started waits for its coordinator to name the relays, and then for them to answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// A relay that is this far behind in a topic, by another relay's word or by the worker's own replies, is left.
const LONGEST_LAG: Duration = Duration::from_secs(2);

/// Each pause is drawn from half of this up to all of it.
const RETURN: Backoff = Backoff::new(Duration::from_secs(8), Duration::from_secs(64));
/// After this long in use, a relay's earlier failures are forgotten.
const FORGIVEN_AFTER: Duration = Duration::from_secs(20);

/// A relay's place in this worker's order of preference.
pub type Rank = u64;
pub type TopicNumber = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Undecided,
    Direct,
    Warming(Rank),
    Via(Rank),
}

pub struct Chooser {
    /// Until then the worker counts as starting.
    waits_until: Instant,
    knows_relays: bool,
    relays: BTreeMap<Rank, Standing>,
}

struct Standing {
    /// `None` while it does not answer.
    session: Option<Session>,
    /// `None` while it does not answer or keep up.
    usable_from: Option<Instant>,
    pauses: Backoff,
}

#[derive(Default)]
struct Session(HashMap<TopicNumber, Report>);

#[derive(Default)]
struct Report {
    stage: Stage,
    newest_event: Version,
    /// A version that it has yet to reach, and since when that is known.
    awaited: Option<(Version, Instant)>,
    shunned_until: Option<Instant>,
}

/// Not by the hash that shards have, under which workers with like names would all prefer the same relay.
pub fn rank_of(relay: &str, worker: &str) -> Rank {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((relay, worker))
}

fn random_part(pause: Duration) -> Duration {
    pause.mul_f64(rand::random_range(0.5..1.0))
}

impl Chooser {
    pub fn new(now: Instant) -> Self {
        Self { waits_until: now + PATIENCE, knows_relays: false, relays: BTreeMap::new() }
    }

    /// One that answers is kept although it is not named, as after the coordinators have lost their etcd.
    pub fn on_directory(&mut self, named: &[Rank], now: Instant) {
        if !std::mem::replace(&mut self.knows_relays, true) {
            self.waits_until = now + PATIENCE;
        }
        self.relays.retain(|rank, relay| relay.session.is_some() || named.contains(rank));
        for rank in named {
            self.relays.entry(*rank).or_insert(Standing { session: None, usable_from: None, pauses: RETURN });
        }
    }

    pub fn knows(&self, rank: Rank) -> bool {
        self.relays.contains_key(&rank)
    }

    pub fn usable_relays(&self, now: Instant) -> usize {
        self.relays.values().filter(|relay| relay.is_usable(now)).count()
    }

    /// `newest_known` is what the worker knows of a topic by itself.
    pub fn on_pulse(
        &mut self,
        rank: Rank,
        pulse: &Pulse,
        newest_known: impl Fn(TopicNumber) -> Version,
        now: Instant,
    ) {
        let Some(mut relay) = self.relays.remove(&rank) else { return };
        let is_starting = now < self.waits_until;
        match (pulse.keeping_up, relay.usable_from) {
            (true, None) if is_starting => relay.usable_from = Some(now),
            (true, None) => relay.usable_from = Some(now + random_part(relay.pauses.next_pause())),
            (true, Some(_)) => {}
            (false, _) => relay.leave(now),
        }
        let mut before = relay.session.take().unwrap_or_default();
        let reports = pulse.topics.iter().map(|state| {
            let mut report = before.0.remove(&state.number).unwrap_or_default();
            // The end of a list can overtake the pulse from before it.
            if (report.stage, state.stage()) != (Stage::Listed, Stage::Listing) {
                report.stage = state.stage();
            }
            report.newest_event = Version(state.newest_event);
            // One that is cut off may still have the versions from before a restore.
            let others = self.relays.values().filter(|other| other.usable_from.is_some());
            let others = others.filter_map(|other| other.report(state.number));
            let due = others.map(|other| other.newest_event).fold(newest_known(state.number), Version::max);
            report.judge(Version(state.position), due, now);
            (state.number, report)
        });
        relay.session = Some(Session(reports.collect()));
        self.relays.insert(rank, relay);
    }

    pub fn on_lost(&mut self, rank: Rank, now: Instant) {
        if let Some(relay) = self.relays.get_mut(&rank) {
            relay.session = None;
            relay.leave(now);
        }
    }

    pub fn on_listed(&mut self, rank: Rank, topic: TopicNumber) {
        self.report_mut(rank, topic).into_iter().for_each(|report| report.stage = Stage::Listed);
    }

    pub fn on_failure(&mut self, rank: Rank, topic: TopicNumber, now: Instant) {
        self.report_mut(rank, topic).into_iter().for_each(|report| report.shun(now));
    }

    pub fn choose(&self, topic: TopicNumber, now: Instant) -> Choice {
        let at_stage = |stage| {
            let is_at = move |report: &Report| report.stage == stage && report.shunned_until <= Some(now);
            self.relays.iter().filter(move |(_, relay)| relay.report(topic).is_some_and(is_at))
        };
        if let Some((rank, _)) = at_stage(Stage::Listed).find(|(_, relay)| relay.is_usable(now)) {
            return Choice::Via(*rank);
        }
        let is_starting = now < self.waits_until;
        let may_answer = |relay: &Standing| match relay.session {
            Some(_) => relay.report(topic).is_none(),
            None => is_starting,
        };
        // It may have the whole list, while the first to answer has only just begun its own.
        if (is_starting && !self.knows_relays) || self.relays.values().any(may_answer) {
            return Choice::Undecided;
        }
        // Even if it lags: that is likely while many lists are under way, and more of them would not help.
        at_stage(Stage::Listing).next().map_or(Choice::Direct, |(rank, _)| Choice::Warming(*rank))
    }

    fn report_mut(&mut self, rank: Rank, topic: TopicNumber) -> Option<&mut Report> {
        self.relays.get_mut(&rank)?.session.as_mut()?.0.get_mut(&topic)
    }
}

impl Standing {
    fn is_usable(&self, now: Instant) -> bool {
        self.usable_from.is_some_and(|from| from <= now)
    }

    fn report(&self, topic: TopicNumber) -> Option<&Report> {
        self.session.as_ref()?.0.get(&topic)
    }

    fn leave(&mut self, now: Instant) {
        if self.usable_from.take().is_some_and(|from| from + FORGIVEN_AFTER <= now) {
            self.pauses.reset();
        }
    }
}

impl Report {
    fn judge(&mut self, position: Version, due: Version, now: Instant) {
        // What is due falls again after a restore of the cluster's etcd.
        self.awaited.take_if(|(version, _)| *version <= position || *version > due);
        self.awaited = self.awaited.or((due > position && self.stage == Stage::Listed).then_some((due, now)));
        if self.awaited.is_some_and(|(_, since)| now - since >= LONGEST_LAG) {
            self.shun(now);
        }
    }

    fn shun(&mut self, now: Instant) {
        self.shunned_until = Some(now + random_part(RETURN.clone().next_pause()));
    }
}
