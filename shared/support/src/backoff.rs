//! Exponential back-off.

use std::time::Duration;

/// Pauses that double from `first` up to `limit`.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    limit: Duration,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, limit: Duration) -> Self {
        Self { first, limit, failures: 0 }
    }

    /// Counts a failure and returns the pause that it earns.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.first.saturating_mul(2u32.saturating_pow(self.failures)).min(self.limit);
        self.failures = self.failures.saturating_add(1);
        pause
    }

    /// Likewise, and up to a quarter less than it earns, so that a fleet's retries spread out.
    pub fn next_jittered_pause(&mut self) -> Duration {
        self.next_pause().mul_f64(rand::random_range(0.75..1.0))
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_jittered_pause()).await;
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_and_stay_there() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
        let pauses: Vec<_> = (0..100).map(|_| backoff.next_pause().as_secs()).collect();
        assert_eq!(pauses[..4], [1, 2, 4, 5]);
        assert_eq!(pauses[99], 5);
        backoff.reset();
        assert_eq!(backoff.next_pause().as_secs(), 1);
    }
}
