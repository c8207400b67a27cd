//! The way of a watch event into the cache, in steps that `loadtest micro` can time.

use std::sync::Arc;

use bulkhead_feeds::{Event, Item, Object, Ranges};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::cache::{self, Cache, CachedView, Changed, Listener, Source, Views};
use crate::object::View;

pub struct Intake {
    intake: Mutex<cache::Intake>,
    view: Arc<CachedView>,
    everything: Ranges,
    is_protobuf: bool,
}

pub(crate) struct Nobody;

impl Listener for Nobody {
    fn changed(&self, _: &Cache, _: Changed) {}
}

impl Intake {
    pub fn of<T: View>(is_protobuf: bool) -> Self {
        let mut views = Views::default();
        let view = views.declare(Source::of::<T>());
        let intake =
            cache::Intake::new(Cache::new(views, Arc::new(Nobody)).into(), vec![view.clone()]).into();
        Self { intake, view, everything: Ranges::everything(), is_protobuf }
    }

    /// What every worker does with every event. Each step returns whether it succeeded.
    pub fn skip(&self, event: &Bytes) -> bool {
        self.read(event).is_some()
    }

    pub fn decode(&self, event: &Bytes) -> bool {
        let decoded =
            self.read(event).and_then(|it| self.view.source.decode(&it.object.header, it.object.encoded()));
        decoded.is_some_and(|object| !object.is_unreadable())
    }

    pub fn store(&self, event: &Bytes) -> bool {
        self.read(event).map(|event| self.intake.lock().take(Item::Event(event))).is_some()
    }

    fn read(&self, event: &Bytes) -> Option<Event> {
        let (what, object) = Object::in_event(event.clone(), self.is_protobuf).ok()?;
        Some(Event { what, readers: self.everything.readers_of(object.header.place()), object })
    }
}
