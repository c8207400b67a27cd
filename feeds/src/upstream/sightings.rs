//! When each object's present version was first seen.
//!
//! A watch at the apiserver shows the objects of all ranges. So a range that is gained later can come with the true age of
//! each object's last change, and a timer that runs from that change goes on across a move.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::{EventType, Header};
use crate::version::Version;

/// By both hashes of an object's place. Two objects never have the same version, so a collision can only lose a time.
#[derive(Default)]
pub struct Sightings(Mutex<HashMap<(u64, u64), Sighting>>);

struct Sighting {
    version: Version,
    first: Instant,
    last: Instant,
}

impl Sightings {
    /// Returns when this version was first seen. A listed object counts as added.
    pub fn note(&self, what: EventType, header: &Header) -> Instant {
        let (place, version, now, mut all) = (header.place(), header.version, Instant::now(), self.0.lock());
        if what == EventType::Deleted {
            all.remove(&(place.home, place.name));
            return now;
        }
        let known =
            all.entry((place.home, place.name)).or_insert(Sighting { version, first: now, last: now });
        if known.version < version {
            (known.version, known.first) = (version, now);
        }
        known.last = now;
        if known.version == version { known.first } else { now }
    }

    /// After a whole list, this drops the objects whose deletion was missed.
    pub fn forget_unseen_since(&self, time: Instant) {
        self.0.lock().retain(|_, sighting| sighting.last >= time);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_very_version_that_was_seen_keeps_its_time() {
        let (sightings, start) = (Sightings::default(), Instant::now());
        let note =
            |name: &str, version| sightings.note(EventType::Added, &Header::new("a", name, Version(version)));
        assert_eq!([note("kept", 5), note("changed", 6), note("gone", 7)], [start; 3]);
        tokio::time::advance(Duration::from_secs(9)).await;
        let now = Instant::now();
        assert_eq!([note("kept", 4), note("kept", 5), note("changed", 8)], [now, start, now]);
        sightings.forget_unseen_since(now);
        assert_eq!([note("kept", 5), note("gone", 7)], [start, now]);
    }
}
