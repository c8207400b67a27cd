//! How many writes the whole worker has in flight: enough to keep the apiserver busy, and no queue inside it, where a quiet
//! tenant could not go first.
//!
//! The queue shows in the latency of a small read. Writes would also show the time that some tenant's webhook takes.

use std::time::Duration;

use bulkhead_feeds::{Api, Query};
use tokio::time::{Instant, sleep, timeout};

use crate::home::Home;
use crate::limits::{Slot, Slots, noting_stall};

/// More than all controllers' own slots allow.
const WIDEST: usize = 1024;
const NARROWEST: usize = 2;

/// Latency may be this much above the unloaded one, or half of that if it is more. With less, a busy apiserver gets its
/// writes one by one, and each costs every process more CPU. With more, a quiet tenant's three writes take over half a second.
const SLACK: Duration = Duration::from_millis(50);

const PERIOD: Duration = Duration::from_millis(200);
/// While few writes are in flight, so that the unloaded latency stays known.
const IDLE_PERIOD: Duration = Duration::from_secs(10);
const LONGEST_READ: Duration = Duration::from_secs(2);

/// If so many reads in a row are slow at the narrowest, the slowness is not of our making.
const READS_TO_ACCEPT: u32 = 8;

pub struct Window(Slots);

pub struct Place(Option<Slot>);

impl Place {
    /// A write that takes long gives its place up, since it most likely waits for a webhook.
    pub async fn spend_on<T>(mut self, write: impl Future<Output = T>) -> T {
        noting_stall(write, || drop(self.0.take())).await
    }
}

impl Window {
    pub fn new() -> Self {
        Self(Slots::new(WIDEST, false))
    }

    pub async fn enter(&self, home: &Home) -> Place {
        Place(self.0.take(home).await)
    }

    /// Never returns.
    pub async fn follow_latency(&self, api: &Api, read: &Query) {
        let (mut width, mut last_read) = (Width::default(), None::<Instant>);
        loop {
            sleep(PERIOD).await;
            let in_flight = self.0.taken();
            let is_idle = in_flight < NARROWEST;
            if is_idle && last_read.is_some_and(|last| last.elapsed() < IDLE_PERIOD) {
                continue;
            }
            let began = *last_read.insert(Instant::now());
            match timeout(LONGEST_READ, api.query(read)).await {
                // A refused connection is quick, and says nothing.
                Ok(Err(error)) if error.code != Some(404) => {}
                _ => self.0.resize(width.after(began.elapsed(), in_flight)),
            }
        }
    }
}

struct Width {
    places: usize,
    unloaded: Duration,
    /// How many slow reads there have been at the narrowest, and the quickest of them.
    in_vain: Option<(u32, Duration)>,
}

impl Default for Width {
    fn default() -> Self {
        Self { places: WIDEST, unloaded: LONGEST_READ, in_vain: None }
    }
}

impl Width {
    fn after(&mut self, latency: Duration, in_flight: usize) -> usize {
        self.unloaded = self.unloaded.min(latency);
        let (reads, quickest) = self.in_vain.take().unwrap_or((0, latency));
        if latency <= self.unloaded + SLACK.max(self.unloaded / 2) {
            self.places = WIDEST.min(self.places + 1 + self.places / 4);
        } else if self.places.min(in_flight) > NARROWEST {
            self.places = NARROWEST.max(self.places.min(in_flight) * 2 / 3);
        } else if reads + 1 < READS_TO_ACCEPT {
            self.in_vain = Some((reads + 1, quickest.min(latency)));
        } else {
            self.unloaded = quickest.min(latency);
        }
        self.places
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places after each read, while 200 writes want one. `latency` is in milliseconds, by the writes in flight.
    fn under_load(width: &mut Width, latency: impl Fn(usize) -> usize) -> Vec<usize> {
        let read = |_| {
            let in_flight = width.places.min(200);
            width.after(Duration::from_millis(latency(in_flight) as u64), in_flight)
        };
        (0..100).map(read).collect()
    }

    fn unloaded() -> Width {
        Width { unloaded: Duration::from_millis(2), ..Width::default() }
    }

    #[test]
    fn it_settles_just_above_what_the_apiserver_can_do_at_once() {
        for capacity in [4, 20, 80] {
            let places = under_load(&mut unloaded(), |in_flight| 2 + in_flight.saturating_sub(capacity) * 33);
            assert!(
                places[20..].iter().all(|places| (capacity * 2 / 3..=capacity * 3 / 2 + 4).contains(places)),
                "{places:?}"
            );
        }
    }

    #[test]
    fn slowness_that_fewer_writes_do_not_cure_is_accepted() {
        let places = under_load(&mut unloaded(), |_| 200);
        assert!(
            places.contains(&NARROWEST) && places[40..].iter().all(|places| *places >= 200),
            "{places:?}"
        );
    }

    #[test]
    fn a_slow_read_of_an_idle_worker_narrows_nothing() {
        assert_eq!(unloaded().after(Duration::from_secs(1), 0), WIDEST);
    }
}
