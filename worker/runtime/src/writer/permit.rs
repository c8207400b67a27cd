//! The right of a controller that works behind another program's Lease.

use bulkhead_model::LATE_WRITES;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::ownership::Ticket;

/// An unbroken stretch of holding the Lease.
#[derive(Clone, Copy)]
struct Stretch {
    since: Instant,
    deadline: Instant,
    late_writes_until: Instant,
}

pub struct Permit {
    is_needed: bool,
    stretch: Mutex<Option<Stretch>>,
}

impl Permit {
    pub fn new(is_needed: bool) -> Self {
        Self { is_needed, stretch: Mutex::default() }
    }

    /// Returns whether a new stretch has begun.
    pub fn extend(&self, deadline: Instant, late_writes_until: Instant) -> bool {
        let (mut stretch, now) = (self.stretch.lock(), Instant::now());
        let running = stretch.filter(|stretch| stretch.deadline > now);
        // What was sent in the last stretch is forgotten with it, and may still land.
        let late_writes_until =
            stretch.map_or(late_writes_until, |last| late_writes_until.max(last.deadline + LATE_WRITES));
        *stretch = Some(running.map_or(Stretch { since: now, deadline, late_writes_until }, |running| {
            Stretch { deadline: deadline.max(running.deadline), ..running }
        }));
        running.is_none()
    }

    /// Somebody else may have written between two stretches, so each starts with no memory, as a new tenure does.
    pub fn narrow(&self, ticket: &Ticket) -> Option<Ticket> {
        if !self.is_needed {
            return Some(ticket.clone());
        }
        let stretch = self.stretch.lock().filter(|stretch| stretch.deadline > Instant::now())?;
        let late_writes_until = ticket
            .late_writes_until
            .max(Some(stretch.late_writes_until).filter(|until| *until > Instant::now()));
        Some(Ticket { since: ticket.since.max(stretch.since), late_writes_until, ..ticket.clone() })
    }

    pub fn allows(&self, ticket: &Ticket) -> bool {
        !self.is_needed || self.narrow(ticket).is_some_and(|current| current.since == ticket.since)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bulkhead_model::ids::{Epoch, IncarnationId};
    use bulkhead_model::shard::{Shard, Space};
    use bulkhead_support::host::{Holding, Role};

    use super::*;
    use crate::home::Home;
    use crate::writer::Ownership;

    #[tokio::test(start_paused = true)]
    async fn a_plan_from_before_a_lapse_is_never_carried_out() {
        let after = |seconds| Instant::now() + Duration::from_secs(seconds);
        let (ownership, permit) = (Ownership::default(), Permit::new(true));
        ownership.renew(&IncarnationId::random(), after(60));
        ownership.hold(&[Holding {
            shard: Shard::Duty("a".into()),
            role: Role::Owner { epoch: Epoch(1), late_writes_until: None },
        }]);
        let owned = ownership.ticket(&Home::new(Space::Cluster, "a"), Default::default()).unwrap();
        assert!(permit.narrow(&owned).is_none());

        assert!(permit.extend(after(5), after(0)));
        let ticket = permit.narrow(&owned).unwrap();
        assert!(!permit.extend(after(6), after(0)) && permit.allows(&ticket));
        tokio::time::advance(Duration::from_secs(6)).await;
        assert!(!permit.allows(&ticket));
        assert!(permit.extend(after(5), after(34)) && !permit.allows(&ticket));
        assert_eq!(permit.narrow(&owned).unwrap().late_writes_until, Some(after(34)));

        tokio::time::advance(Duration::from_secs(6)).await;
        assert!(permit.extend(after(5), after(0)), "nobody else has held the Lease meanwhile");
        assert_eq!(permit.narrow(&owned).unwrap().late_writes_until, Some(after(33)));
    }
}
