//! Reads, claims and renews one Lease.

use std::time::Duration;

use bulkhead_support::health::Check;
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::{error, info, warn};

use super::claim::{Claimant, Fleet, Mode};
use super::fitness::{Examinee, Examiner, Fitness};
use super::flags::LeaderElection;
use super::missing::{missing_controllers, refusal};
use crate::apiserver::{ApiError, ask};
use crate::kubernetes::{Kubernetes, Support};
use crate::lease_status::{Holder, LeaseStatus, Stance};
use crate::members::Member;
use crate::replica::Replica;
use crate::store::{SeatId, State, Store};

/// What makes the keeper look at the Lease before its next turn.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Circumstances {
    has_workers: bool,
    has_admitted_workers: bool,
    lacks_controllers: bool,
    fleet_id: Option<u64>,
    seat: Option<SeatId>,
    /// Another replica has claimed the Lease, if shards are being granted.
    has_owners: bool,
}

impl Circumstances {
    fn of(state: Option<&State>, seat: Option<SeatId>) -> Self {
        let Some(state) = state else { return Self { seat, ..Self::default() } };
        let live = || state.members.live().map(|(_, member)| member);
        let has_owners =
            state.table.as_ref().is_some_and(|table| table.rows.iter().any(|row| row.owner.is_some()));
        Self {
            has_workers: seat.is_some() && live().next().is_some(),
            has_admitted_workers: live().any(Member::is_admitted),
            lacks_controllers: live().any(|member| !member.profile.missing_controllers.is_empty()),
            fleet_id: Some(state.fleet_id),
            seat,
            has_owners,
        }
    }
}

pub struct Keeper {
    leases: Api<Lease>,
    flags: LeaderElection,
    claimant: Claimant,
    /// `None` for another program's Lease, which is wanted only while the fleet works and stands in for that.
    examiner: Option<Examiner>,
    /// `None` if the Lease is not kube-controller-manager's.
    kubernetes: Option<Kubernetes>,
    /// As last stored, if that took long. Renewing it unread takes half the time, so a slow apiserver is borne as long
    /// as stock bears it. But replicas that all did so would always conflict.
    slowly_written: Option<Lease>,
}

impl Keeper {
    pub fn new(client: Client, flags: LeaderElection, mode: Mode, kubernetes: Option<Kubernetes>) -> Self {
        let claimant = Claimant::new(mode, flags.lease_duration);
        let (leases, examiner) =
            (Api::namespaced(client, &flags.resource_namespace), Examiner::new(flags.lease_duration));
        Self { leases, flags, claimant, examiner: Some(examiner), kubernetes, slowly_written: None }
    }

    /// For another program's Lease.
    pub fn of_side_lease(client: Client, flags: LeaderElection, mode: Mode) -> Self {
        Self { examiner: None, ..Self::new(client, flags, mode, None) }
    }

    /// Tells this fleet's claims from another's. [`Keeper::run`] finds it out by itself.
    pub fn set_fleet_id(&mut self, fleet_id: u64) {
        self.claimant.set_fleet_id(fleet_id);
    }

    fn circumstances(&self, replica: &Replica) -> Circumstances {
        let state = replica.state();
        let mut circumstances = Circumstances::of(state.as_deref(), replica.seat_id());
        if self.examiner.is_none() {
            let mut workers = state.iter().flat_map(|state| state.members.live());
            let is_asked =
                workers.any(|(_, member)| member.profile.side_leases.contains(&self.flags.resource_name));
            let is_working = replica.lease_status.borrow().is_working(Instant::now());
            circumstances.has_workers &= is_asked && is_working;
            circumstances.lacks_controllers = false;
        }
        circumstances
    }

    fn support(&self, replica: &Replica) -> Support {
        let both = self.kubernetes.as_ref().zip(replica.state());
        both.map(|(kubernetes, state)| kubernetes.support(&state.members)).unwrap_or_default()
    }

    fn examine(&mut self, state: Option<&State>, lease_status: &LeaseStatus) -> Fitness {
        let fleet = state.and_then(|state| {
            let is_fence_stuck = state.fence_problem().is_some();
            Some(Examinee { table: state.table.as_deref()?, members: &state.members, is_fence_stuck })
        });
        self.examiner
            .as_mut()
            .map(|examiner| examiner.judge(fleet, lease_status, Instant::now()))
            .unwrap_or_default()
    }

    pub async fn run(&mut self, replica: &Replica, lease_status: &watch::Sender<LeaseStatus>, check: Check) {
        let (mut mirror, mut seat) = (replica.mirror.clone(), replica.seat.clone());

        let (mut told, mut server) = (String::new(), self.kubernetes.as_ref().map(|it| it.server.clone()));
        loop {
            let circumstances = self.circumstances(replica);
            if let Some(fleet_id) = circumstances.fleet_id {
                self.set_fleet_id(fleet_id);
            }
            let started = Instant::now();
            let mut wake_at = started + self.flags.retry_period;
            let mut next = lease_status.borrow().clone();
            if next.seat != circumstances.seat {
                (next.seat, next.safe_until) = (circumstances.seat, None);
            }
            let Circumstances { has_workers, lacks_controllers, .. } = circumstances;
            let fleet = Fleet {
                has_workers,
                lacks_controllers,
                support: self.support(replica),
                fitness: self.examine(replica.state().as_deref(), &next),
            };
            let outcome = self.take_turn(&fleet, &mut next).await;
            next.has_lost_race = matches!(outcome, Err(ApiError::Conflict));
            let news = match outcome {
                Ok(end_of_wait) => {
                    check.pass();
                    wake_at = wake_at.min(end_of_wait.unwrap_or(wake_at));
                    describe(&next, replica.state().as_deref().filter(|_| self.examiner.is_some()))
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
                    Stance::Refused | Stance::LetGo => error!(lease, "{news}"),
                    Stance::Unreachable => warn!(lease, "{news}"),
                    _ => info!(lease, "{news}"),
                }
                told = news;
            }
            lease_status
                .send_if_modified(|lease_status| std::mem::replace(lease_status, next.clone()) != next);

            while self.circumstances(replica) == circumstances {
                tokio::select! {
                    () = sleep_until(wake_at) => break,
                    Ok(()) = mirror.changed() => {}
                    Ok(()) = seat.changed() => {}
                    Some(Ok(())) = OptionFuture::from(server.as_mut().map(|it| it.changed())) => break,
                }
            }
        }
    }

    /// Returns when a wait ends.
    async fn take_turn(
        &mut self,
        fleet: &Fleet,
        lease_status: &mut LeaseStatus,
    ) -> Result<Option<Instant>, ApiError> {
        let lease = match self.slowly_written.take() {
            Some(lease) => lease,
            None => self.read().await?,
        };
        let holder_name =
            |lease: &Lease| lease.spec.as_ref()?.holder_identity.clone().filter(|name| !name.is_empty());
        lease_status.holder_name = holder_name(&lease);
        let sent = Instant::now();
        let verdict = self.claimant.consider(lease, fleet, sent, Timestamp::now());
        (lease_status.holder, lease_status.renewed_at) = (Some(verdict.holder), self.claimant.renewed_at());
        if verdict.holder != Holder::Us {
            lease_status.safe_until = None;
        }
        if let Some(lease) = &verdict.write {
            let stored = self.write(lease).await?;
            self.slowly_written = (sent.elapsed() > self.flags.retry_period / 2).then_some(stored);
            (lease_status.holder, lease_status.holder_name) = (Some(Holder::Us), holder_name(lease));
            lease_status.safe_until =
                (verdict.stance == Stance::Held).then(|| sent + self.flags.renew_deadline);
            lease_status.late_until = verdict.late_until;
        }
        lease_status.stance = verdict.stance;
        lease_status.reason = match (verdict.stance, &fleet.support, &fleet.fitness) {
            (Stance::Refused, Support::Lacking(why), _)
            | (
                Stance::LetGo | Stance::Unproven,
                _,
                Fitness::LetGo(why) | Fitness::Unable(why) | Fitness::Unproven(why),
            ) => Some(why.clone()),
            (Stance::Unproven, Support::Unknown, _) => {
                Some("the apiserver has not told its version".to_owned())
            }
            _ => None,
        };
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
    async fn write(&self, lease: &Lease) -> Result<Lease, ApiError> {
        let params = PostParams::default();
        match ask(self.timeout(), self.leases.replace(&self.flags.resource_name, &params, lease)).await {
            Err(ApiError::Refused(why)) if why.contains("metadata.resourceVersion") => {
                Err(ApiError::Conflict)
            }
            outcome => outcome,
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
                outcome => return outcome.map(|_| info!("gave the Lease back")),
            }
        }
    }
}

fn describe(lease_status: &LeaseStatus, state: Option<&State>) -> String {
    let holder = lease_status.holder_name.as_deref().unwrap_or("nobody");
    let members = state.map(|state| &state.members);
    match lease_status.stance {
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
        Stance::Refused => lease_status.warning().or_else(|| members.map(refusal)).unwrap_or_default(),
        Stance::Unproven | Stance::LetGo => lease_status.warning().unwrap_or_default(),
        Stance::Idle | Stance::Unreachable | Stance::Ignored => {
            "not renewing the Lease while no worker is up".to_owned()
        }
    }
}
