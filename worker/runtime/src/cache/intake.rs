//! Takes one feed's items into the cache: each of the feed's readers is a view, which decodes what is its own.

use std::collections::HashMap;
use std::sync::Arc;

use bulkhead_feeds::{ApiError, Event, EventType, Item, Object, Piece, Ranges, Snapshot};
use bulkhead_model::ranges::RangeSet;

use super::source::uid_of;
use super::store::{Cache, News};
use super::table::Listed;
use super::view::CachedView;
use crate::home::Home;

/// Objects in a snapshot that takes over 10 ms to merge.
const MANY: usize = 2000;

pub struct Intake {
    cache: Arc<Cache>,
    views: Vec<Arc<CachedView>>,
    /// The snapshot that is coming in: its ranges, and each view's objects so far.
    awaited: Ranges,
    listed: Vec<HashMap<Option<Home>, Listed>>,
}

impl Intake {
    pub fn new(cache: Arc<Cache>, views: Vec<Arc<CachedView>>) -> Self {
        Self {
            cache,
            listed: views.iter().map(|_| HashMap::new()).collect(),
            views,
            awaited: Ranges::default(),
        }
    }

    pub fn is_long_work(&self, item: &Item) -> bool {
        matches!(item, Item::Snapshot(Piece::End(_)))
            && self.listed.iter().flat_map(HashMap::values).map(Listed::len).sum::<usize>() >= MANY
    }

    pub fn take(&mut self, item: Item) {
        match item {
            Item::Event(event) => {
                for (reader, view) in self.views.iter().enumerate() {
                    if event.readers.contains(reader) {
                        self.observe(view, &event);
                    }
                    view.advance(event.object.header.version);
                    view.note_version(event.object.header.version);
                }
            }
            Item::Progress(version) => self.views.iter().for_each(|view| view.advance(version)),
            Item::Snapshot(Piece::Begin(ranges)) => {
                self.awaited = ranges;
                self.listed.fill_with(HashMap::new);
            }
            Item::Snapshot(Piece::Narrowed(ranges)) => self.await_only(ranges),
            Item::Snapshot(Piece::Object(object)) => self.collect(&object),
            Item::Snapshot(Piece::Others) => self.views.iter().for_each(|view| view.count_listed_object()),
            Item::Snapshot(Piece::End(snapshot)) => self.merge(&snapshot),
            Item::Narrowed(kept) => {
                self.views
                    .iter()
                    .enumerate()
                    .for_each(|(reader, view)| self.cache.narrow(view, &kept.of(reader)));
            }
            Item::Reset => self.views.iter().for_each(|view| self.cache.reset(view)),
            Item::Trouble(trouble) => self.report(trouble),
        }
    }

    fn observe(&self, view: &Arc<CachedView>, Event { what, object, .. }: &Event) {
        let (header, is_deletion) = (&object.header, *what == EventType::Deleted);
        let partition = self.cache.partition(view.home_of(&header.namespace, &header.name).as_ref());
        // An echo of our own write counts as load too, as it does for the standby.
        partition.count_change();
        if !is_deletion && self.cache.has_already(view, &partition, header) {
            return;
        }
        let present = if is_deletion { None } else { view.source.decode(header, object.encoded()) };
        let news = present.map_or_else(|| News::Gone(uid_of(object.encoded())), News::Present);
        self.cache.observe(view, partition, header, news);
    }

    /// The first worker of a fleet is given every shard for a moment, and has no room for them.
    fn await_only(&mut self, ranges: Ranges) {
        for (reader, listed) in self.listed.iter_mut().enumerate() {
            let kept = ranges.of(reader);
            listed.retain(|home, _| home.as_ref().map_or(!kept.is_empty(), |home| kept.contains(home.hash)));
        }
        self.awaited = ranges;
    }

    fn collect(&mut self, object: &Object) {
        self.views.iter().for_each(|view| view.count_listed_object());
        let (header, readers) = (&object.header, self.awaited.readers_of(object.header.place()));
        for (reader, view) in self.views.iter().enumerate().filter(|(reader, _)| readers.contains(*reader)) {
            if let Some(decoded) = view.source.decode(header, object.encoded()) {
                let home =
                    self.listed[reader].entry(view.home_of(&header.namespace, &header.name)).or_default();
                home.insert(view.key_of(&header.namespace, &header.name).into(), decoded);
            }
        }
    }

    fn merge(&mut self, snapshot: &Snapshot) {
        for (reader, view) in self.views.iter().enumerate() {
            let (ranges, listed) = (snapshot.ranges.of(reader), std::mem::take(&mut self.listed[reader]));
            // A part of its objects is of no use to a view whose one home needs them all.
            if ranges.is_empty() || (!view.is_divided() && ranges != RangeSet::everything()) {
                continue;
            }
            self.cache.merge(view, &ranges, listed, snapshot.version, snapshot.sent);
            snapshot
                .newer
                .iter()
                .filter(|event| event.readers.contains(reader))
                .for_each(|event| self.observe(view, event));
            self.cache.mark_synced(view, &ranges);
        }
    }

    fn report(&self, trouble: Option<ApiError>) {
        let mut had_trouble = false;
        for view in &self.views {
            had_trouble = view.set_trouble(trouble.clone());
            if view.source.may_be_unserved && trouble.as_ref().is_some_and(|error| error.code == Some(404)) {
                self.cache.mark_unserved(view);
            }
        }
        let kind = self.views.first().map(|view| tracing::field::display(view.kind()));
        match trouble {
            Some(error) if !had_trouble => tracing::warn!(kind, %error, "cannot list or watch; retrying"),
            Some(_) => {}
            None => tracing::info!(kind, "listed after earlier failures"),
        }
        self.cache.announce_warmth();
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_feeds::{Encoded, Hashes, Header, Kind, Version};
    use bulkhead_model::shard::{HashRange, hash_name};

    use super::*;
    use crate::cache::source::Source;
    use crate::cache::{Changed, Listener, Views};

    struct Deaf;

    impl Listener for Deaf {
        fn changed(&self, _: &Cache, _: Changed) {}
    }

    fn listing_everything() -> Intake {
        let mut views = Views::default();
        let view = views.declare(Source::metadata_of(Kind::namespaced("", "v1", "Thing", "things")));
        let mut intake = Intake::new(Cache::new(views, Arc::new(Deaf)).into(), vec![view]);
        intake.take(Item::Snapshot(Piece::Begin(Ranges::everything())));
        intake
    }

    #[test]
    fn a_range_that_is_lost_during_its_list_takes_no_memory() {
        let listed = |namespace| {
            let header = Header::new(namespace, "thing", Version(1));
            Piece::Object(Object::copy_of(&header, Encoded::Bare(br#"{"metadata":{}}"#)))
        };
        let kept = Hashes::of_homes([HashRange::single(hash_name("kept"))].into_iter().collect());
        let narrowed = Piece::Narrowed([kept].into_iter().collect());
        let mut intake = listing_everything();
        for piece in [listed("kept"), listed("early"), narrowed, listed("late")] {
            intake.take(Item::Snapshot(piece));
        }
        assert_eq!(
            Vec::from_iter(intake.listed[0].keys().flatten().map(|home| home.name.as_str())),
            ["kept"]
        );
    }

    #[test]
    fn a_list_that_has_only_the_objects_of_others_does_not_look_stalled() {
        let mut intake = listing_everything();
        intake.take(Item::Snapshot(Piece::Others));
        assert_eq!(intake.views[0].listed_objects(), 1);
    }
}
