//! What a controller is told of a change, and the keys that it answers with.

use bulkhead_feeds::Name;

use super::hints::Hints;
use crate::cache::Delta;
use crate::object::View;

/// An object before and after. A replaced object may arrive as one change, with two UIDs.
pub struct Change<'a, T> {
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
}

impl<'a, T> Change<'a, T> {
    /// The versions that exist: one or two.
    pub fn sides(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }

    /// Whether the object came, went, or differs in this aspect.
    pub fn alters<A: PartialEq>(&self, aspect: impl Fn(&'a T) -> A) -> bool {
        self.old.map(&aspect) != self.new.map(&aspect)
    }
}

impl<'a, T: View> Change<'a, T> {
    pub(crate) fn of(delta: &'a Delta) -> Option<Self> {
        let [old, new] =
            [&delta.old, &delta.new].map(|side| side.as_deref().and_then(|object| object.view()));
        (old.is_some() || new.is_some()).then_some(Self { old, new })
    }
}

/// The keys that a change wakes.
#[derive(Default)]
pub struct Keys(pub(crate) Vec<(Name, Hints)>);

impl Keys {
    pub fn add(&mut self, key: &str) {
        if self.0.last().is_none_or(|(last, hints)| last != key || hints.named().is_some()) {
            self.0.push((key.into(), Hints::vague()));
        }
    }

    /// Wakes a key, and names the one piece of its work, if any, that the change touches. See [`World::hints`](crate::World::hints).
    pub fn add_with_hint(&mut self, key: &str, hint: Option<&str>) {
        self.0.push((key.into(), Hints::of(hint)));
    }

    /// Adds each object's name.
    pub fn add_all<'a, T: View>(&mut self, objects: impl IntoIterator<Item = &'a T>) {
        self.0.extend(objects.into_iter().map(|object| (object.meta().name.clone(), Hints::vague())));
    }
}
