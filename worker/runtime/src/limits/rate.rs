//! The optional client-side limit on requests a second.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// As in stock, each controller has an allowance of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    /// The time between two requests, once the burst is spent.
    pub interval: Duration,
    pub burst: u32,
}

pub(crate) struct RateLimiter {
    limit: Option<RateLimit>,
    /// When the whole burst will be available again.
    full_at: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(limit: Option<RateLimit>) -> Self {
        Self { limit, full_at: Mutex::new(Instant::now()) }
    }

    pub async fn admit(&self) {
        let Some(RateLimit { interval, burst }) = self.limit else { return };
        let wait = {
            let (now, mut full_at) = (Instant::now(), self.full_at.lock());
            *full_at = now.max(*full_at) + interval;
            (*full_at - now).saturating_sub(interval.saturating_mul(burst))
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_burst_is_free_and_the_rest_is_paced() {
        let limiter = RateLimiter::new(Some(RateLimit { interval: Duration::from_millis(100), burst: 3 }));
        let start = Instant::now();
        let mut times = Vec::new();
        for _ in 0..5 {
            limiter.admit().await;
            times.push(start.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 0, 100, 200]);
    }
}
