//! When to call the provider next. The queue's own back-off starts at milliseconds and is cut short by any change,
//! which would be too eager for a cloud's rate limits.

use std::time::Duration;

use bulkhead_model::shard::hash_name;
use jiff::Timestamp;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The default allows a call at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct NextCall {
    pub at: Timestamp,
    failures: u32,
}

impl NextCall {
    pub fn at(at: Timestamp) -> Self {
        Self { at, failures: 0 }
    }

    pub fn after(now: Timestamp, wait: Duration) -> Self {
        Self::at(now.checked_add(wait).unwrap_or(Timestamp::MAX))
    }

    /// The next of a series of times, `period` apart, that depends on `name` alone. So objects are spread over the
    /// period, and a move neither causes a call nor puts one off.
    pub fn in_turn(name: &str, now: Timestamp, period: Duration) -> Self {
        let period = u64::try_from(period.as_millis()).unwrap_or(u64::MAX).max(1);
        let into_period = now.as_millisecond().unsigned_abs().wrapping_add(hash_name(name)) % period;
        Self::after(now, Duration::from_millis(period - into_period))
    }

    pub fn after_failure(self, now: Timestamp) -> Self {
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_PAUSE);
        Self { failures: self.failures.saturating_add(1), ..Self::after(now, pause) }
    }

    pub fn no_later_than(self, other: Self) -> Self {
        Self { at: self.at.min(other.at), ..self }
    }

    pub fn is_retry(self) -> bool {
        self.failures > 0
    }

    pub fn is_due(self, now: Timestamp) -> bool {
        self.at <= now
    }
}
