//! Which objects each reader of a feed is to have.
//!
//! One feed can have several *readers*, numbered from 0, so that one can gain a range that another has had for long.
//! An object's place in a range is the hash of its namespace, or of its name if it has none.

use bulkhead_model::ranges::RangeSet;

/// The hashes of each reader.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<RangeSet>);

/// Some of a feed's readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readers(u64);

impl Readers {
    pub fn contains(self, reader: usize) -> bool {
        self.0 >> reader & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }
}

/// # Panics
///
/// With more than 64 readers.
impl FromIterator<RangeSet> for Ranges {
    fn from_iter<I: IntoIterator<Item = RangeSet>>(readers: I) -> Self {
        let mut readers: Vec<_> = readers.into_iter().collect();
        assert!(readers.len() <= u64::BITS as usize, "a feed has too many readers");
        // So that equal ranges compare as equal.
        while readers.pop_if(|last| last.is_empty()).is_some() {}
        Self(readers)
    }
}

impl Ranges {
    pub fn of(&self, reader: usize) -> RangeSet {
        self.0.get(reader).cloned().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn readers_of(&self, hash: u64) -> Readers {
        let having = self.0.iter().enumerate().filter(|(_, ranges)| ranges.contains(hash));
        Readers(having.map(|(reader, _)| 1 << reader).sum())
    }

    /// The hashes that any reader has.
    pub(crate) fn merged(&self) -> RangeSet {
        self.0.iter().flat_map(RangeSet::iter).collect()
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        self.combine(other, RangeSet::union)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        self.combine(other, RangeSet::intersection)
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        self.combine(other, RangeSet::without)
    }

    fn combine(&self, other: &Self, operation: fn(&RangeSet, &RangeSet) -> RangeSet) -> Self {
        let readers = 0..self.0.len().max(other.0.len());
        readers.map(|reader| operation(&self.of(reader), &other.of(reader))).collect()
    }
}
