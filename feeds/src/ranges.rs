//! Which objects each reader of a feed is to have.
//!
//! One feed can have several *readers*, numbered from 0, so that one can gain a range that another has had for long.

use bulkhead_model::ranges::RangeSet;

/// The two hashes by which an object can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Of its namespace, or of its name if it has none.
    pub home: u64,
    pub name: u64,
    /// See [`Header::is_ordinary`](crate::Header::is_ordinary).
    pub is_ordinary: bool,
}

/// The objects of which either hash is in its set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hashes {
    pub homes: RangeSet,
    pub names: RangeSet,
    /// Homes, of which the ordinary objects are not needed.
    pub notable: RangeSet,
}

/// The hashes of each reader. A reader has only one of the three sets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<Hashes>);

/// Some of a feed's readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readers(u64);

impl Hashes {
    pub fn of_homes(homes: RangeSet) -> Self {
        Self { homes, ..Self::default() }
    }

    pub fn of_names(names: RangeSet) -> Self {
        Self { names, ..Self::default() }
    }

    pub fn of_notable(notable: RangeSet) -> Self {
        Self { notable, ..Self::default() }
    }

    pub fn everything() -> Self {
        Self::of_homes(RangeSet::everything())
    }

    pub fn contains(&self, place: Place) -> bool {
        self.homes.contains(place.home)
            || self.names.contains(place.name)
            || (!place.is_ordinary && self.notable.contains(place.home))
    }

    fn combine(&self, other: &Self, operation: fn(&RangeSet, &RangeSet) -> RangeSet) -> Self {
        Self {
            homes: operation(&self.homes, &other.homes),
            names: operation(&self.names, &other.names),
            notable: operation(&self.notable, &other.notable),
        }
    }
}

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
impl FromIterator<Hashes> for Ranges {
    fn from_iter<I: IntoIterator<Item = Hashes>>(readers: I) -> Self {
        let mut readers: Vec<_> = readers.into_iter().collect();
        assert!(readers.len() <= u64::BITS as usize, "a feed has too many readers");
        // So that equal ranges compare as equal.
        while readers.pop_if(|last| *last == Hashes::default()).is_some() {}
        Self(readers)
    }
}

impl Ranges {
    /// For a lone reader.
    pub fn everything() -> Self {
        Self(vec![Hashes::everything()])
    }

    /// Of whichever hash the reader goes by.
    pub fn of(&self, reader: usize) -> RangeSet {
        self.0
            .get(reader)
            .map(|hashes| hashes.homes.union(&hashes.names).union(&hashes.notable))
            .unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn readers_of(&self, place: Place) -> Readers {
        let having = self.0.iter().enumerate().filter(|(_, hashes)| hashes.contains(place));
        Readers(having.map(|(reader, _)| 1 << reader).sum())
    }

    /// The hashes that any reader has.
    pub(crate) fn merged(&self) -> Hashes {
        self.0.iter().fold(Hashes::default(), |all, hashes| all.combine(hashes, RangeSet::union))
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
        let (readers, none) = (0..self.0.len().max(other.0.len()), &Hashes::default());
        let of_reader = |reader: usize| {
            let [ours, theirs] = [self, other].map(|ranges| ranges.0.get(reader).unwrap_or(none));
            ours.combine(theirs, operation)
        };
        readers.map(of_reader).collect()
    }
}
