//! One topic's objects, in the order in which workers ask for them.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use bulkhead_feeds::{Encoded, Hashes, Header, Object, Place};
use bulkhead_model::shard::HashRange;

/// With its place beside it, so that looking through a million touches none of them.
#[derive(Clone)]
pub struct Placed {
    pub place: Place,
    pub object: Arc<Object>,
}

impl Placed {
    pub fn new(object: Object) -> Self {
        Self { place: object.header.place(), object: object.into() }
    }

    pub fn size(&self) -> usize {
        size_of::<Object>() + self.object.bytes.len()
    }

    /// It sorts before every object of that home.
    fn start_of(home: u64) -> Self {
        let nameless = Self::new(Object::copy_of(&Header::default(), Encoded::Bare(b"")));
        Self { place: Place { home, ..nameless.place }, ..nameless }
    }
}

/// By the hash of its home first, so that a range is one stretch. All versions of an object are equal.
impl Ord for Placed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.place.home.cmp(&other.place.home).then_with(|| {
            let (ours, theirs) = (&self.object.header, &other.object.header);
            (&ours.namespace, &ours.name).cmp(&(&theirs.namespace, &theirs.name))
        })
    }
}

impl PartialOrd for Placed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Placed {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Placed {}

#[derive(Default)]
pub struct Shelf {
    objects: BTreeSet<Placed>,
    bytes: usize,
}

impl Shelf {
    /// Whichever version it has of that object.
    pub fn version_of(&self, object: &Placed) -> Option<&Placed> {
        self.objects.get(object)
    }

    pub fn put(&mut self, object: Placed) {
        self.bytes += object.size();
        self.bytes -= self.objects.replace(object).map_or(0, |replaced| replaced.size());
    }

    pub fn remove(&mut self, object: &Placed) {
        self.bytes -= self.objects.take(object).map_or(0, |removed| removed.size());
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn select(&self, hashes: &Hashes) -> Vec<Placed> {
        if !hashes.names.is_empty() || !hashes.notable.is_empty() {
            return self.objects.iter().filter(|it| hashes.contains(it.place)).cloned().collect();
        }
        let in_homes = |range: HashRange| {
            let from_first = self.objects.range(Placed::start_of(range.first())..);
            from_first.take_while(move |it| range.contains(it.place.home))
        };
        hashes.homes.iter().flat_map(in_homes).cloned().collect()
    }
}
