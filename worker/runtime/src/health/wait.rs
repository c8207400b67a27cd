//! How long something may be waited for.

use std::time::Duration;

use bulkhead_support::vitals::Problem;

/// A wait this long makes the worker unsure, and a much longer one unhealthy. Probes are no further apart than the
/// difference, so in an outage for all, no worker is still healthy when the first turns unhealthy.
pub const SLOW: Duration = Duration::from_millis(2500);
pub const HOPELESS: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Fine,
    Slow,
    Bad(Problem),
}

impl Finding {
    pub fn after(waited: Duration, problem: impl FnOnce() -> Problem) -> Self {
        match waited {
            _ if waited >= HOPELESS => Self::Bad(problem()),
            _ if waited >= SLOW => Self::Slow,
            _ => Self::Fine,
        }
    }

    pub fn worse(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Bad(ours), Self::Bad(theirs)) if theirs.cause < ours.cause => other,
            (Self::Bad(_), _) | (_, Self::Fine) => self,
            _ => other,
        }
    }
}
