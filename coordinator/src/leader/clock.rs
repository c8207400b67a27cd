//! The time of one decision, and when the next is due.

use tokio::time::Instant;

/// Remembers the first of the times that it was asked about and that are still to come.
pub struct Clock {
    pub now: Instant,
    pub wake_at: Option<Instant>,
}

impl Clock {
    pub fn is_past(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_at = Some(self.wake_at.map_or(time, |wake_at| wake_at.min(time)));
        }
        time <= self.now
    }
}
