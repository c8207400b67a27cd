//! What this replica knows of a Lease, and what that allows.

use std::time::Duration;

use tokio::time::Instant;

use crate::store::SeatId;

/// Time enough for a worker's next heartbeat to reach another replica.
const RUNNING_OUT: Duration = Duration::from_secs(3);
/// Over two of the usual periods between renewals.
const STILL_RENEWED: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    Held,
    /// Holds the Lease, and waits for the displaced manager to stop.
    TakingOver,
    Waiting,
    Observing,
    /// Would claim it, but controllers are missing, or this Kubernetes is not supported.
    Refused,
    /// Would claim it, but the fleet has yet to show that it can work.
    Unproven,
    /// Shards stayed unserved, so the Lease is left to a spare manager.
    LetGo,
    /// There is no worker, so the Lease is left to lapse and a spare manager can step in.
    Idle,
    Unreachable,
    /// `--leader-elect=false`.
    Ignored,
}

impl Stance {
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::TakingOver => "taking-over",
            Self::Waiting => "waiting",
            Self::Observing => "observing",
            Self::Refused => "refused",
            Self::Unproven => "unproven",
            Self::LetGo => "let-go",
            Self::Idle => "idle",
            Self::Unreachable => "unreachable",
            Self::Ignored => "ignored",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    Us,
    Stock,
    OtherFleet,
}

/// What this replica knows of the Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseStatus {
    pub stance: Stance,
    /// `None` until the Lease has been read.
    pub holder: Option<Holder>,
    pub holder_name: Option<String>,
    /// The seat under which it was renewed. The last replica to stop gives the Lease back, so a renewal
    /// counts only while its seat shows that this replica has not stopped.
    pub seat: Option<SeatId>,
    pub safe_until: Option<Instant>,
    pub late_until: Option<Instant>,
    /// When a renewal by any replica was last noticed.
    pub renewed_at: Option<Instant>,
    /// Whether somebody else wrote it first at the last try.
    pub has_lost_race: bool,
    /// What keeps the fleet from claiming or renewing it.
    pub reason: Option<String>,
}

impl LeaseStatus {
    pub fn new(is_ignored: bool) -> Self {
        let stance = if is_ignored { Stance::Ignored } else { Stance::Unreachable };
        Self {
            stance,
            holder: None,
            holder_name: None,
            seat: None,
            safe_until: None,
            late_until: None,
            renewed_at: None,
            has_lost_race: false,
            reason: None,
        }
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

    /// A planner that only observes, or has let go, must still grant while another replica holds the Lease, or stock
    /// would be silenced and nothing would take its place. Workers get the right to write from that other replica.
    pub fn may_grant(&self, now: Instant) -> bool {
        let is_renewed_elsewhere = match self.stance {
            Stance::Observing => self.holder == Some(Holder::Us),
            Stance::LetGo | Stance::Refused => self.renewed_at.is_some_and(|at| now < at + STILL_RENEWED),
            _ => false,
        };
        self.is_working(now) || is_renewed_elsewhere
    }

    pub fn late_writes(&self, now: Instant) -> Duration {
        self.late_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
    }

    pub fn warning(&self) -> Option<String> {
        let reason = self.reason.as_ref()?;
        Some(match self.stance {
            Stance::LetGo => {
                format!("the fleet has let the Lease go, so that a spare manager can step in: {reason}")
            }
            Stance::Refused => format!("the Lease is left to kube-controller-manager: {reason}"),
            _ => format!("the Lease is not claimed until the fleet has shown that it can work: {reason}"),
        })
    }

    /// Two fleets would take each other's incarnations out of the fence.
    pub fn may_keep_fence(&self) -> bool {
        self.stance == Stance::Ignored || self.holder.is_some_and(|holder| holder != Holder::OtherFleet)
    }

    /// Whether another replica may be renewing the Lease when this one is not, or is losing the race to.
    pub fn is_left_out(&self, now: Instant) -> bool {
        match self.stance {
            Stance::Unreachable => true,
            Stance::Observing | Stance::LetGo | Stance::Refused => self.holder == Some(Holder::Us),
            Stance::Held => self.has_lost_race && self.safe_for(now) < RUNNING_OUT,
            _ => false,
        }
    }
}
