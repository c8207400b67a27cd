//! The way of a watch event into the cache, in steps that `loadtest micro` can time.

use std::sync::Arc;

use super::{Cache, Feed, Source};
use crate::api::Sighting;
use crate::feeder::decode;
use crate::object::View;

pub struct Intake {
    cache: Cache,
    feed: Arc<Feed>,
}

impl Intake {
    pub fn of<T: View>() -> Self {
        let cache = Cache::default();
        Self { feed: cache.feed(Source::of::<T>()), cache }
    }

    /// What every worker does with every event. Each step returns whether it succeeded.
    pub fn skip(&self, line: &[u8]) -> bool {
        Sighting::of(line.into())
            .is_ok_and(|it| self.feed.home_of(&it.header.namespace, &it.header.name).is_some())
    }

    pub fn decode(&self, line: &[u8]) -> bool {
        Sighting::of(line.into()).is_ok_and(|sighting| self.feed.decode(sighting.object()).is_some())
    }

    pub fn store(&self, line: &[u8]) -> bool {
        let Ok(sighting) = Sighting::of(line.into()) else { return false };
        let home = self.feed.home_of(&sighting.header.namespace, &sighting.header.name);
        decode(&self.feed, home, sighting).and_then(|seen| self.cache.observe(&self.feed, seen)).is_some()
    }
}
