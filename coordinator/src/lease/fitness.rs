//! Whether the fleet is fit to hold the Lease. No I/O.
//!
//! Holding it is a promise to work, so the fleet lets it lapse when shards stay unserved, and a spare manager steps in.
//! Each replica judges that for itself from what etcd holds, so it depends on no planner.

use std::time::Duration;

use bulkhead_model::shard::Space;
use bulkhead_support::backoff::Backoff;
use tokio::time::Instant;

use super::missing::missing_everywhere;
use crate::lease_status::{Holder, LeaseStatus, Stance};
use crate::members::{Member, Members};
use crate::planner::Roster;
use crate::streaks::Streaks;
use crate::table::{Row, Table};

/// For how long a shard may go unserved. A fleet that looks able gets time for a failover without the fence. While
/// that is stuck it gets time for a change of planner too, since after letting go it could not be admitted again.
const PATIENCE: Duration = Duration::from_secs(25);
const PATIENCE_WHILE_ABLE: Duration = Duration::from_secs(45);
const PATIENCE_WITHOUT_FENCE: Duration = Duration::from_secs(60);

/// A spare takes a lapsed Lease within this. If none does, then a part of the work is better than none.
const OFFER: Duration = Duration::from_secs(15);
const OFFER_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// A replica that has started later also lets go later. One that renews for longer than this has made its offer.
const LONGEST_DISAGREEMENT: Duration = Duration::from_secs(90);

/// For how long the fleet must show that it can work before it takes the Lease back from a spare. That doubles each time
/// that it has to let go again within the longest of these times.
const PROBATION: Backoff = Backoff::new(Duration::from_secs(10), LONGEST_PROBATION);
const LONGEST_PROBATION: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Fitness {
    /// It stops renewing, for this reason.
    LetGo(String),
    /// It keeps a Lease that it has, and claims none, for this reason.
    Unable(String),
    /// It also claims a free one. This is what keeps it from taking over.
    Unproven(String),
    #[default]
    Proven,
}

/// What the workers can do, as far as they say.
enum Ability {
    Nothing(String),
    Some(String),
    All { doubt: Option<String> },
}

enum Phase {
    Steady,
    LetGo(Retreat),
    /// The Lease was offered in vain.
    MakingDo {
        since: Instant,
    },
}

struct Retreat {
    reason: String,
    /// If so, looking able again shows nothing.
    looked_able: bool,
    was_taken: bool,
    probation: Duration,
    proven_since: Option<Instant>,
}

/// The fleet as etcd shows it.
#[derive(Clone, Copy)]
pub struct Examinee<'a> {
    pub table: &'a Table,
    pub members: &'a Members,
    pub is_fence_stuck: bool,
}

pub struct Examiner {
    lease_duration: Duration,
    phase: Phase,
    unserved: Streaks,
    /// Since when the fleet has not renewed the Lease, and no other manager has had it.
    offered_since: Option<Instant>,
    probations: Backoff,
    last_retreat: Option<Instant>,
}

impl Examiner {
    pub fn new(lease_duration: Duration) -> Self {
        let (unserved, offered_since, last_retreat) = Default::default();
        Self {
            lease_duration,
            phase: Phase::Steady,
            unserved,
            offered_since,
            probations: PROBATION,
            last_retreat,
        }
    }

    /// `fleet` is `None` while there is no telling. `lease` is as the last turn left it.
    pub fn judge(&mut self, fleet: Option<Examinee>, lease: &LeaseStatus, now: Instant) -> Fitness {
        let has_rival = matches!(lease.holder, Some(Holder::Stock | Holder::OtherFleet));
        let is_offered = !has_rival && matches!(lease.stance, Stance::LetGo | Stance::Unproven);
        self.offered_since = is_offered.then(|| self.offered_since.unwrap_or(now));
        let lapsing = if lease.holder == Some(Holder::Us) { self.lease_duration } else { Duration::ZERO };
        let is_unwanted = self.offered_since.is_some_and(|since| {
            let lapsed_at = since.max(lease.renewed_at.unwrap_or(since)) + lapsing;
            now >= lapsed_at.min(since + LONGEST_DISAGREEMENT + lapsing) + OFFER
        });

        let Some(Examinee { table, members, is_fence_stuck }) = fleet else {
            self.unserved = Streaks::default();
            return Fitness::Unable("etcd is out of reach".to_owned());
        };
        let ability = Ability::of(table, members);
        // Without an apiserver no manager can work, and that time does not count.
        let is_in_charge = lease.holder == Some(Holder::Us)
            && (lease.is_working(now) || matches!(lease.stance, Stance::Held | Stance::Idle));
        let lacks_controller = missing_everywhere(members).is_some();
        let unserved =
            owed(table).filter(|row| is_in_charge && (lacks_controller || !is_served(row, members)));
        self.unserved.update(unserved.map(|row| &row.shard), now);

        let next = match (&mut self.phase, &ability) {
            (Phase::Steady, Ability::Some(_)) | (Phase::LetGo(_), Ability::Some(_) | Ability::All { .. })
                if is_unwanted =>
            {
                Some(Phase::MakingDo { since: now })
            }
            (Phase::LetGo(retreat), _) => {
                retreat.is_over(&ability, lease.holder, now).then_some(Phase::Steady)
            }
            (Phase::MakingDo { since }, _) if has_rival || now >= *since + OFFER_AGAIN_AFTER => {
                Some(Phase::Steady)
            }
            (Phase::MakingDo { .. }, Ability::All { .. })
                if lease.is_working(now) && self.unserved.oldest().is_none() =>
            {
                Some(Phase::Steady)
            }
            (Phase::Steady, _) | (Phase::MakingDo { .. }, Ability::Nothing(_)) => {
                self.retreat(&ability, is_fence_stuck, now).map(Phase::LetGo)
            }
            (Phase::MakingDo { .. }, _) => None,
        };
        if let Some(next) = next {
            self.phase = next;
        }
        match (&self.phase, ability) {
            (Phase::LetGo(retreat), _) => Fitness::LetGo(retreat.reason.clone()),
            (Phase::MakingDo { .. }, Ability::Some(why)) | (_, Ability::All { doubt: Some(why) }) => {
                Fitness::Unproven(why)
            }
            (_, Ability::Nothing(why) | Ability::Some(why)) => Fitness::Unable(why),
            (_, Ability::All { doubt: None }) => Fitness::Proven,
        }
    }

    fn retreat(&mut self, ability: &Ability, is_fence_stuck: bool, now: Instant) -> Option<Retreat> {
        let (patience, why) = match ability {
            Ability::All { .. } if is_fence_stuck => (PATIENCE_WITHOUT_FENCE, "the fence is stuck"),
            Ability::All { .. } => (PATIENCE_WHILE_ABLE, "no worker has taken them up"),
            Ability::Nothing(why) | Ability::Some(why) => (PATIENCE, why.as_str()),
        };
        self.unserved.oldest().filter(|since| now >= *since + patience)?;
        if self.last_retreat.replace(now).is_some_and(|last| now - last > 2 * LONGEST_PROBATION) {
            self.probations.reset();
        }
        self.unserved = Streaks::default();
        Some(Retreat {
            reason: format!("shards went unserved for {} s: {why}", patience.as_secs()),
            looked_able: matches!(ability, Ability::All { .. }),
            was_taken: false,
            probation: self.probations.next_pause(),
            proven_since: None,
        })
    }
}

impl Retreat {
    fn is_over(&mut self, ability: &Ability, holder: Option<Holder>, now: Instant) -> bool {
        let is_proven = matches!(ability, Ability::All { doubt: None });
        self.proven_since = is_proven.then(|| self.proven_since.unwrap_or(now));
        match holder {
            Some(Holder::Stock | Holder::OtherFleet) => {
                self.was_taken = true;
                self.proven_since.is_some_and(|since| now >= since + self.probation)
            }
            // Another replica has taken it back.
            Some(Holder::Us) if self.was_taken => true,
            _ => matches!(ability, Ability::All { .. }) && !self.looked_able,
        }
    }
}

/// A namespace that is held back is no reason to let go, since it would do the same to any other manager.
fn owed(table: &Table) -> impl Iterator<Item = &Row> {
    table.rows.iter().filter(|row| !(row.shard.space() == Space::Namespace && table.withholds(&row.shard)))
}

fn can_work(member: &Member) -> bool {
    member.problem().is_none_or(|problem| problem.cause.is_the_clusters())
}

fn is_served(row: &Row, members: &Members) -> bool {
    row.owner.and_then(|id| members.get(id)).is_some_and(|owner| owner.writes(&row.shard) && can_work(owner))
}

impl Ability {
    fn of(table: &Table, members: &Members) -> Self {
        let roster = Roster::new(members, table);
        let admitted = || members.live().map(|(_, member)| member).filter(|member| member.is_admitted());
        let why = || {
            let unhealthy =
                members.live().find_map(|(_, member)| Some((&member.profile.name, member.problem()?)));
            unhealthy.map_or("no worker is ready".to_owned(), |(name, problem)| {
                format!("{name} cannot work: {problem}")
            })
        };
        if admitted().all(|member| member.problem().is_some_and(|problem| problem.cause.is_total())) {
            return Self::Nothing(why());
        }
        if let Some(controller) = missing_everywhere(members) {
            return Self::Some(format!("no worker runs {controller}"));
        }
        let has_taker = |row: &Row| {
            let takers = roster.takers(&row.shard);
            // A duty that no worker offers is about to lose its row.
            takers.is_empty() || takers.iter().filter_map(|id| members.get(*id)).any(can_work)
        };
        if !owed(table).all(has_taker) {
            return Self::Some(why());
        }
        let is_ready = |row: &Row| {
            row.home.is_some_and(|id| members.is_warm(id, &row.shard) && members.problem(id).is_none())
        };
        let doubt = match (admitted().any(Member::is_healthy), owed(table).all(is_ready)) {
            (false, _) => Some("no worker has been healthy for long enough"),
            (_, false) => Some("the workers have not listed all shards yet"),
            _ => None,
        };
        Self::All { doubt: doubt.map(str::to_owned) }
    }
}
