//! How long reports of progress wait, given how slow writes are at present.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub const LONGEST_HOLD: Duration = Duration::from_secs(5);

/// One object's reports then keep a write slot busy for about this fraction of the time, inverted.
const HOLD_PER_LATENCY: u32 = 20;

/// A write that takes this long has waited for one tenant's webhook, and says nothing of the apiserver's load.
pub const WEBHOOK_LIKE: Duration = Duration::from_secs(3);

/// After this long without a write, the apiserver is taken to be idle.
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pace {
    /// A moving average of the time from wanting a write to its reply, and when it was last fed.
    latency: Mutex<Option<(Duration, Instant)>>,
}

impl Pace {
    pub fn note(&self, latency: Duration) {
        // Clipped, so that a few writes behind a hanging webhook do not pass for load.
        let sample = latency.min(LONGEST_HOLD * 2 / HOLD_PER_LATENCY);
        let mut state = self.latency.lock();
        *state = Some(((recent(*state) * 15 + sample) / 16, Instant::now()));
    }

    pub fn hold(&self) -> Duration {
        (recent(*self.latency.lock()) * HOLD_PER_LATENCY).min(LONGEST_HOLD)
    }
}

fn recent(state: Option<(Duration, Instant)>) -> Duration {
    state.filter(|(_, fed)| fed.elapsed() < MEMORY).map_or(Duration::ZERO, |(average, _)| average)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reports_wait_under_load_and_not_when_idle() {
        let pace = Pace::default();
        assert_eq!(pace.hold(), Duration::ZERO);
        pace.note(Duration::from_secs(30));
        assert!(pace.hold() < Duration::from_secs(1));
        (0..100).for_each(|_| pace.note(Duration::from_millis(400)));
        assert_eq!(pace.hold(), LONGEST_HOLD);
        tokio::time::advance(MEMORY).await;
        assert_eq!(pace.hold(), Duration::ZERO);
    }
}
