//! Models the Lease and a spare kube-controller-manager, around the real decisions to claim it and to let it go.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

use super::REPLICAS;
use crate::lease::{Claimant, Examinee, Examiner, Fleet, Mode};
use crate::lease_status::{Holder, LeaseStatus, Stance};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
const SPARE: &str = "stock";

pub struct Election {
    start: Instant,
    lease: Lease,
    pub keepers: [Keeper; REPLICAS],
    pub spare: Option<Spare>,
    /// How often the spare has stepped in.
    pub handovers: u32,
}

pub struct Keeper {
    claimant: Claimant,
    examiner: Examiner,
    pub status: LeaseStatus,
    next_turn: Instant,
}

pub struct Spare {
    seen: (Option<LeaseSpec>, Instant),
    works_until: Instant,
    next_turn: Instant,
}

impl Keeper {
    pub fn new(now: Instant) -> Self {
        let mut claimant = Claimant::new(Mode::Takeover, DURATION);
        claimant.set_fleet_id(1);
        Self { claimant, examiner: Examiner::new(DURATION), status: LeaseStatus::new(false), next_turn: now }
    }
}

impl Election {
    pub fn new(now: Instant) -> Self {
        let keepers = std::array::from_fn(|_| Keeper::new(now));
        Self { start: now, lease: Lease::default(), keepers, spare: None, handovers: 0 }
    }

    pub fn start_spare(&mut self, now: Instant) {
        self.spare = Some(Spare { seen: (self.lease.spec.clone(), now), works_until: now, next_turn: now });
    }

    pub fn spare_works(&self, now: Instant) -> bool {
        self.spare.as_ref().is_some_and(|spare| spare.works_until > now)
    }

    fn wall(&self, now: Instant) -> Timestamp {
        Timestamp::UNIX_EPOCH + (now - self.start)
    }

    pub fn replicas_turn(&mut self, replica: usize, fleet: Examinee, is_reachable: bool, now: Instant) {
        let wall = self.wall(now);
        let Keeper { claimant, examiner, status, next_turn } = &mut self.keepers[replica];
        if *next_turn > now {
            return;
        }
        let (has_workers, fitness) =
            (fleet.members.live().next().is_some(), examiner.judge(Some(fleet), status, now));
        status.stance = Stance::Unreachable;
        if is_reachable {
            let fleet = Fleet { has_workers, lacks_controllers: false, support: Default::default(), fitness };
            let verdict = claimant.consider(self.lease.clone(), &fleet, now, wall);
            (status.stance, status.holder) = (verdict.stance, Some(verdict.holder));
            status.renewed_at = claimant.renewed_at();
            status.safe_until = status.safe_until.filter(|_| verdict.holder == Holder::Us);
            if let Some(lease) = verdict.write {
                (self.lease, status.holder) = (lease, Some(Holder::Us));
                status.safe_until = (verdict.stance == Stance::Held).then(|| now + RENEW_DEADLINE);
            }
        }
        *next_turn = now + if status.stance == Stance::Held { RETRY } else { RETRY / 10 };
    }

    pub fn spares_turn(&mut self, now: Instant) {
        let wall = self.wall(now);
        let Some(spare) = self.spare.as_mut().filter(|spare| spare.next_turn <= now) else { return };
        spare.next_turn = now + RETRY;
        if spare.seen.0 != self.lease.spec {
            spare.seen = (self.lease.spec.clone(), now);
        }
        let is_its_own =
            self.lease.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_deref() == Some(SPARE));
        if is_its_own || now >= spare.seen.1 + DURATION {
            self.handovers += u32::from(!is_its_own);
            let (holder_identity, renew_time) = (Some(SPARE.to_owned()), Some(MicroTime(wall)));
            self.lease.spec = Some(LeaseSpec { holder_identity, renew_time, ..LeaseSpec::default() });
            spare.works_until = now + RENEW_DEADLINE;
        }
    }
}
