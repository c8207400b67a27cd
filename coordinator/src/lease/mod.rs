//! Holds kube-controller-manager's Lease, which keeps a stock manager passive.

mod claim;
mod side;

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_support::health::Check;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::{error, info, warn};

use self::claim::{Claimant, Fleet};
pub use self::claim::{Holder, Mode, Stance};
pub use self::side::{MOST_SIDE_LEASES, SideLeases};
use crate::apiserver::{ApiError, ask};
use crate::args::LeaderElection;
use crate::members::Members;
use crate::replica::Replica;
use crate::store::{SeatId, State, Store};

/// What this replica knows of the Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub stance: Stance,
    /// `None` until the Lease has been read.
    pub holder: Option<Holder>,
    pub holder_name: Option<String>,
    /// The seat under which it was renewed. The last replica to stop gives the Lease back, so a renewal
    /// counts only while its seat shows that this replica has not stopped.
    pub seat: Option<SeatId>,
    safe_until: Option<Instant>,
    late_until: Option<Instant>,
}

impl Hold {
    pub fn new(is_ignored: bool) -> Self {
        let stance = if is_ignored { Stance::Ignored } else { Stance::Unreachable };
        Self { stance, holder: None, holder_name: None, seat: None, safe_until: None, late_until: None }
    }

    /// For how long from `now` no other manager can start.
    pub fn safe_for(&self, now: Instant) -> Duration {
        match self.stance {
            Stance::Ignored => Duration::MAX,
            _ => self.safe_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now)),
        }
    }

    pub fn is_working(&self, now: Instant) -> bool {
        !self.safe_for(now).is_zero()
    }

    /// A planner that only observes must still grant while another replica holds the Lease, or stock would be silenced
    /// and nothing would take its place. Workers get the right to write from that other replica.
    pub fn may_grant(&self, now: Instant) -> bool {
        self.is_working(now) || (self.stance == Stance::Observing && self.holder == Some(Holder::Us))
    }

    pub fn late_writes(&self, now: Instant) -> Duration {
        self.late_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
    }

    /// Two fleets would take each other's incarnations out of the fence.
    pub fn may_keep_fence(&self) -> bool {
        self.stance == Stance::Ignored || self.holder.is_some_and(|holder| holder != Holder::OtherFleet)
    }

    /// Whether another replica may be renewing the Lease when this one is not.
    pub fn is_left_out(&self) -> bool {
        self.stance == Stance::Unreachable
            || (self.stance == Stance::Observing && self.holder == Some(Holder::Us))
    }
}

/// Stock's default controllers that some worker neither runs nor has turned off by name, and why.
pub fn missing_controllers(members: &Members) -> BTreeMap<&str, &str> {
    let missing = members.live().flat_map(|(_, member)| &member.profile.missing_controllers);
    missing.map(|(name, reason)| (name.as_str(), reason.as_str())).collect()
}

/// Why `--takeover` is refused, and what would lift that.
pub fn refusal(members: &Members) -> String {
    let missing = missing_controllers(members);
    let lacking = members.live().find(|(_, member)| !member.profile.missing_controllers.is_empty());
    let flag = lacking.map_or(&[][..], |(_, member)| &member.profile.controllers_flag);
    let kept = flag.iter().filter(|item| !missing.contains_key(item.as_str())).cloned();
    let lifted: Vec<String> = kept.chain(missing.keys().map(|name| format!("-{name}"))).collect();
    format!(
        "--takeover is refused: it would silence kube-controller-manager while {} of its controllers do not run \
         here. Configure them, or turn them off by starting every worker with --controllers={}",
        missing.len(),
        lifted.join(",")
    )
}

/// What makes the keeper look at the Lease before its next turn.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Circumstances {
    fleet: Fleet,
    fleet_id: Option<u64>,
    seat: Option<SeatId>,
    /// Another replica has claimed the Lease, if shards are being granted.
    has_owners: bool,
}

impl Circumstances {
    fn of(state: Option<&State>, seat: Option<SeatId>) -> Self {
        let Some(state) = state else { return Self { seat, ..Self::default() } };
        let live = || state.members.live().map(|(_, member)| member);
        let fleet = Fleet {
            has_workers: seat.is_some() && live().next().is_some(),
            lacks_controllers: live().any(|member| !member.profile.missing_controllers.is_empty()),
        };
        let has_owners =
            state.table.as_ref().is_some_and(|table| table.rows.iter().any(|row| row.owner.is_some()));
        Self { fleet, fleet_id: Some(state.fleet_id), seat, has_owners }
    }
}

pub struct Keeper {
    leases: Api<Lease>,
    flags: LeaderElection,
    claimant: Claimant,
    /// The Lease is another program's, and is wanted only while the fleet stands in for that.
    is_side: bool,
}

impl Keeper {
    pub fn new(client: Client, flags: LeaderElection, mode: Mode) -> Self {
        let claimant = Claimant::new(mode, flags.lease_duration);
        Self { leases: Api::namespaced(client, &flags.resource_namespace), flags, claimant, is_side: false }
    }

    fn circumstances(&self, replica: &Replica) -> Circumstances {
        let state = replica.state();
        let mut circumstances = Circumstances::of(state.as_deref(), replica.seat_id());
        if self.is_side {
            let mut workers = state.iter().flat_map(|state| state.members.live());
            let is_asked =
                workers.any(|(_, member)| member.profile.side_leases.contains(&self.flags.resource_name));
            let is_working = replica.hold.borrow().is_working(Instant::now());
            circumstances.fleet = Fleet {
                has_workers: circumstances.fleet.has_workers && is_asked && is_working,
                lacks_controllers: false,
            };
        }
        circumstances
    }

    pub async fn run(&mut self, replica: &Replica, hold: &watch::Sender<Hold>, check: Check) {
        let (mut mirror, mut seat) = (replica.mirror.clone(), replica.seat.clone());

        let mut told = String::new();
        loop {
            let circumstances = self.circumstances(replica);
            if let Some(fleet_id) = circumstances.fleet_id {
                self.claimant.set_fleet_id(fleet_id);
            }
            let started = Instant::now();
            let mut wake_at = started + self.flags.retry_period;
            let mut next = hold.borrow().clone();
            if next.seat != circumstances.seat {
                (next.seat, next.safe_until) = (circumstances.seat, None);
            }
            let news = match self.take_turn(circumstances.fleet, &mut next).await {
                Ok(end_of_wait) => {
                    check.pass();
                    wake_at = wake_at.min(end_of_wait.unwrap_or(wake_at));
                    describe(&next, replica.state().as_deref().filter(|_| !self.is_side))
                }
                // Most likely another replica's renewal.
                Err(ApiError::Conflict) => {
                    wake_at = Instant::now() + Duration::from_millis(rand::random_range(5..50));
                    told.clone()
                }
                Err(problem) => {
                    check.fail(&problem);
                    next.stance = Stance::Unreachable;
                    wake_at = wake_at.min(started + Duration::from_millis(500));
                    format!("cannot keep the Lease: {problem}")
                }
            };
            if news != told {
                let lease = &self.flags.resource_name;
                match next.stance {
                    Stance::Refused => error!(lease, "{news}"),
                    Stance::Unreachable => warn!(lease, "{news}"),
                    _ => info!(lease, "{news}"),
                }
                told = news;
            }
            hold.send_if_modified(|hold| std::mem::replace(hold, next.clone()) != next);

            while self.circumstances(replica) == circumstances {
                tokio::select! {
                    () = sleep_until(wake_at) => break,
                    Ok(()) = mirror.changed() => {}
                    Ok(()) = seat.changed() => {}
                }
            }
        }
    }

    /// Returns when a wait ends.
    async fn take_turn(&mut self, fleet: Fleet, hold: &mut Hold) -> Result<Option<Instant>, ApiError> {
        let lease = self.read().await?;
        let holder_name =
            |lease: &Lease| lease.spec.as_ref()?.holder_identity.clone().filter(|name| !name.is_empty());
        hold.holder_name = holder_name(&lease);
        let sent = Instant::now();
        let verdict = self.claimant.consider(lease, fleet, sent, Timestamp::now());
        hold.holder = Some(verdict.holder);
        if verdict.holder != Holder::Us {
            hold.safe_until = None;
        }
        if let Some(lease) = &verdict.write {
            self.write(lease).await?;
            (hold.holder, hold.holder_name) = (Some(Holder::Us), holder_name(lease));
            hold.safe_until = (verdict.stance == Stance::Held).then(|| sent + self.flags.renew_deadline);
            hold.late_until = verdict.late_until;
        }
        hold.stance = verdict.stance;
        Ok(verdict.wake_at)
    }

    async fn read(&self) -> Result<Lease, ApiError> {
        let mut lease =
            ask(self.timeout(), self.leases.get_opt(&self.flags.resource_name)).await?.unwrap_or_default();
        lease.metadata.name = Some(self.flags.resource_name.clone());
        Ok(lease)
    }

    /// A PUT also creates a Lease, and RBAC can restrict that to one name. Without a resourceVersion it
    /// never overwrites one.
    async fn write(&self, lease: &Lease) -> Result<(), ApiError> {
        let params = PostParams::default();
        match ask(self.timeout(), self.leases.replace(&self.flags.resource_name, &params, lease)).await {
            Err(ApiError::Refused(why)) if why.contains("metadata.resourceVersion") => {
                Err(ApiError::Conflict)
            }
            outcome => outcome.map(drop),
        }
    }

    fn timeout(&self) -> Duration {
        (self.flags.renew_deadline / 2).max(Duration::from_secs(1))
    }

    /// Call it only once no worker can write. A replica that starts meanwhile takes its seat before it
    /// renews, so it shows either as a seat or as a conflict.
    pub async fn give_back(&self, store: &Store) -> Result<(), ApiError> {
        loop {
            let Some(released) = self.claimant.released(self.read().await?, Timestamp::now()) else {
                return Ok(());
            };
            if store.is_any_seat_taken().await.unwrap_or(true) {
                return Ok(());
            }
            match self.write(&released).await {
                Err(ApiError::Conflict) => {}
                outcome => return outcome.inspect(|()| info!("gave the Lease back")),
            }
        }
    }
}

fn describe(hold: &Hold, state: Option<&State>) -> String {
    let holder = hold.holder_name.as_deref().unwrap_or("nobody");
    let members = state.map(|state| &state.members);
    match hold.stance {
        Stance::Held => match members.map(missing_controllers).unwrap_or_default() {
            missing if missing.is_empty() => "holding the Lease".to_owned(),
            missing => {
                let names = missing.into_keys().collect::<Vec<_>>().join(", ");
                format!("holding the Lease; NOTHING in this cluster now runs these controllers: {names}")
            }
        },
        Stance::TakingOver => "claimed the Lease; waiting until its last holder has stopped".to_owned(),
        Stance::Waiting => format!("waiting behind {holder:?}, which holds the Lease"),
        Stance::Observing => format!("observing only; the Lease is held by {holder:?}"),
        Stance::Refused => members.map(refusal).unwrap_or_default(),
        Stance::Idle | Stance::Unreachable | Stance::Ignored => {
            "not renewing the Lease while no worker is up".to_owned()
        }
    }
}
