//! Which incarnations this replica answers for, and when it last heard from them. No I/O.
//!
//! etcd cannot tell whether a lease expired or was revoked, so its disappearance alone would cost a second
//! lease of waiting. But the replica that acknowledged a worker's last heartbeat knows that worker's
//! deadline. Before its first acknowledgement a replica rewrites the member's record; while that revision
//! stands, no other replica can have acknowledged anything later. When a whole lease passes in silence, it
//! declares the member stopped, on the condition that the revision still stands.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use tokio::time::Instant;

#[derive(Default)]
pub struct Attendance {
    /// The revision that this replica wrote, and when the member's deadline is certain to have passed.
    served: HashMap<IncarnationId, (i64, Instant)>,
    by_due: BTreeSet<(Instant, IncarnationId)>,
}

impl Attendance {
    /// This replica has written the member's record at `revision`.
    pub fn adopt(&mut self, incarnation: &IncarnationId, revision: i64, lease: Duration, now: Instant) {
        let earlier = self.served.get(incarnation).copied();
        if let Some((_, due)) = earlier {
            self.by_due.remove(&(due, incarnation.clone()));
        }
        let revision = earlier.map_or(revision, |(earlier, _)| earlier.max(revision));
        self.served.insert(incarnation.clone(), (revision, now + lease));
        self.by_due.insert((now + lease, incarnation.clone()));
    }

    /// Whether a heartbeat that found the record at `revision` may be acknowledged without rewriting it.
    pub fn extend(
        &mut self,
        incarnation: &IncarnationId,
        revision: i64,
        lease: Duration,
        now: Instant,
    ) -> bool {
        let is_ours = self.served.get(incarnation).is_some_and(|(written, _)| *written == revision);
        if is_ours {
            self.adopt(incarnation, revision, lease, now);
        }
        is_ours
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.by_due.first().map(|(due, _)| *due)
    }

    /// A member to declare stopped if its record is still at that revision. It is no longer answered for.
    pub fn pop_overdue(&mut self, now: Instant) -> Option<(IncarnationId, i64)> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, incarnation) = self.by_due.pop_first()?;
        let (revision, _) = self.served.remove(&incarnation)?;
        Some((incarnation, revision))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(5);

    #[test]
    fn a_member_is_overdue_one_lease_after_it_was_last_heard() {
        let (mut attendance, id, start) = (Attendance::default(), IncarnationId::random(), Instant::now());
        attendance.adopt(&id, 7, LEASE, start);
        assert!(attendance.extend(&id, 7, LEASE, start + LEASE / 2));
        assert_eq!(attendance.pop_overdue(start + LEASE), None);
        assert_eq!(attendance.pop_overdue(start + LEASE * 3 / 2), Some((id, 7)));
        assert_eq!(attendance.next_due(), None);
    }

    #[test]
    fn nothing_is_acknowledged_on_a_record_that_another_wrote_or_that_was_declared_overdue() {
        let (mut attendance, id, start) = (Attendance::default(), IncarnationId::random(), Instant::now());
        attendance.adopt(&id, 7, LEASE, start);
        assert!(!attendance.extend(&id, 8, LEASE, start));
        attendance.pop_overdue(start + LEASE).unwrap();
        assert!(!attendance.extend(&id, 7, LEASE, start + LEASE));
    }
}
