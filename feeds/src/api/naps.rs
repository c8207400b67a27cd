//! Lets the events of a busy watch gather for a moment. Waking up costs far more than one event does, since the code
//! and the tables have left the processor's caches by then. A quiet watch is never delayed.

use std::time::Duration;

use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(1);
/// Events in a window.
const BUSY: u32 = 50;
/// After a wait this long, nothing more was on its way.
const RAN_DRY: Duration = Duration::from_millis(1);
/// So many events since the last pause are batch enough, and may be a backlog.
const FULL_BATCH: u32 = 64;

pub struct Naps {
    length: Duration,
    window_start: Instant,
    /// In the last window, and in this one.
    events: [u32; 2],
    batch: u32,
}

impl Naps {
    pub fn new(length: Duration) -> Self {
        Self { length, window_start: Instant::now(), events: [0; 2], batch: 0 }
    }

    pub fn count_event(&mut self) {
        self.events[1] = self.events[1].saturating_add(1);
        self.batch = self.batch.saturating_add(1);
    }

    pub fn is_busy(&self) -> bool {
        self.window_start.elapsed() < 2 * WINDOW && self.events.iter().any(|events| *events >= BUSY)
    }

    /// Until when to pause, now that bytes have come which were awaited `since` then.
    pub fn after_wait(&mut self, since: Instant) -> Option<Instant> {
        let now = Instant::now();
        if now - self.window_start >= WINDOW {
            let is_recent = now - self.window_start < 2 * WINDOW;
            (self.window_start, self.events) = (now, [if is_recent { self.events[1] } else { 0 }, 0]);
        }
        let is_due = now - since >= RAN_DRY && std::mem::take(&mut self.batch) < FULL_BATCH;
        (is_due && self.is_busy()).then(|| now + self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn naps_after(naps: &mut Naps, events: u32, wait_ms: u64) -> bool {
        (0..events).for_each(|_| naps.count_event());
        let since = Instant::now();
        tokio::time::advance(Duration::from_millis(wait_ms)).await;
        naps.after_wait(since).is_some()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_busy_watch_that_keeps_up_pauses() {
        let mut naps = Naps::new(Duration::from_millis(25));
        assert!(!naps_after(&mut naps, 10, 5).await, "quiet");
        assert!(naps_after(&mut naps, 45, 5).await);
        assert!(!naps_after(&mut naps, 1, 0).await, "more is waiting");
        assert!(!naps_after(&mut naps, 100, 5).await, "a backlog");
        assert!(!naps_after(&mut naps, 1, 3000).await, "quiet again");
    }
}
