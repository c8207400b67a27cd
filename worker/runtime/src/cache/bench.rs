//! The way of a watch event into the cache, in steps that `loadtest micro` can time.

use std::sync::Arc;

use bytes::Bytes;

use super::{Cache, Feed, Source};
use crate::api::{ApiError, Sighting};
use crate::feeder::decode;
use crate::object::View;

pub struct Intake {
    cache: Cache,
    feed: Arc<Feed>,
    is_protobuf: bool,
}

impl Intake {
    pub fn of<T: View>(is_protobuf: bool) -> Self {
        let cache = Cache::default();
        Self { feed: cache.feed(Source::of::<T>()), cache, is_protobuf }
    }

    /// What every worker does with every event. Each step returns whether it succeeded.
    pub fn skip(&self, event: &Bytes) -> bool {
        self.sight(event).is_ok_and(|it| self.feed.home_of(&it.header.namespace, &it.header.name).is_some())
    }

    pub fn decode(&self, event: &Bytes) -> bool {
        self.sight(event)
            .is_ok_and(|sighting| sighting.object().is_ok_and(|object| self.feed.decode(object).is_some()))
    }

    pub fn store(&self, event: &Bytes) -> bool {
        let Ok(sighting) = self.sight(event) else { return false };
        let home = self.feed.home_of(&sighting.header.namespace, &sighting.header.name);
        decode(&self.feed, home, sighting).and_then(|seen| self.cache.observe(&self.feed, seen)).is_some()
    }

    fn sight(&self, event: &Bytes) -> Result<Sighting, ApiError> {
        Sighting::of(event.clone(), self.is_protobuf)
    }
}
