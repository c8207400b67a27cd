//! Consistent hashing on worker names.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use bulkhead_model::shard::Shard;
use hashring::HashRing;

use crate::member_id::MemberId;

/// Few are enough, since bounds on load do the evening out.
const POINTS_PER_WORKER: u8 = 8;
const OFFERS: u8 = 12;

pub struct Ring<'a>(HashRing<Point<'a>>);

struct Point<'a> {
    name: &'a str,
    index: u8,
    member: MemberId,
}

struct Probe {
    first_hash: u64,
    attempt: u8,
}

// Explicit bytes: a derived `Hash` may differ between platforms and compilers.
impl Hash for Point<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.name.as_bytes());
        state.write(&[self.index]);
    }
}

impl Hash for Probe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.first_hash.to_be_bytes());
        state.write(&[self.attempt]);
    }
}

impl<'a> Ring<'a> {
    pub fn new(workers: &BTreeMap<&'a str, MemberId>) -> Self {
        let points = workers.iter().flat_map(|(&name, &member)| {
            (0..POINTS_PER_WORKER).map(move |index| Point { name, index, member })
        });
        let mut ring = HashRing::new();
        ring.batch_add(points.collect());
        Self(ring)
    }

    /// Workers for `shard`, in order of preference. Each offer is hashed afresh, so that a full worker's
    /// overflow does not all land on its neighbour.
    pub fn offers(&self, shard: &Shard) -> impl Iterator<Item = MemberId> {
        let first_hash = shard.range().first();
        (0..OFFERS).filter_map(move |attempt| Some(self.0.get(&Probe { first_hash, attempt })?.member))
    }
}
