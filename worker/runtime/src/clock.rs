//! Time as this worker has lived it, for telling how long something has been silent.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

/// When this worker first had one version of an object. A view gets it from a field marked `#[serde(default)]`,
/// and [`World::time_of`](crate::World::time_of) reads it. Neither the sender's clock nor a step in ours affects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Seen(pub(crate) Timestamp);

impl Default for Seen {
    fn default() -> Self {
        static START: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| (Timestamp::now(), Instant::now()));
        Self(START.0 + START.1.elapsed())
    }
}

impl Seen {
    pub(crate) fn at(instant: Instant) -> Self {
        let now = Self::default();
        now.0.checked_sub(instant.elapsed()).map_or(now, Self)
    }
}

/// The apiserver is probed well within this, so a longer gap means that it or this process was away.
const LONGEST_GAP: Duration = Duration::from_secs(12);

/// The current unbroken stretch of contact with the apiserver: its start, and the last sign of it.
#[derive(Default)]
pub(crate) struct Contact(Mutex<Option<(Seen, Instant)>>);

impl Contact {
    pub fn confirm(&self) {
        let since = self.since();
        *self.0.lock() = Some((since, Instant::now()));
    }

    pub fn lose(&self) {
        *self.0.lock() = None;
    }

    /// The present, while there is no contact.
    pub fn since(&self) -> Seen {
        let stretch = self.0.lock().filter(|(_, last)| last.elapsed() < LONGEST_GAP);
        stretch.map(|(since, _)| since).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_failure_or_a_gap_starts_the_stretch_again() {
        let contact = Contact::default();
        contact.confirm();
        let first = contact.since();
        tokio::time::advance(LONGEST_GAP / 2).await;
        contact.confirm();
        assert_eq!(contact.since(), first);
        tokio::time::advance(LONGEST_GAP).await;
        contact.confirm();
        let second = contact.since();
        assert!(second > first);
        tokio::time::advance(LONGEST_GAP / 2).await;
        contact.lose();
        assert!(contact.since() > second);
    }
}
