//! Secondary indexes over one table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bulkhead_feeds::Name;

use crate::object::{IndexKey, Labels, Meta, Object, Selector};

/// An object's key in its table.
pub type Key = Arc<str>;

#[derive(Default)]
pub struct Index {
    entries: BTreeSet<(IndexKey, Option<Key>)>,
    /// The sets of label keys that selectors in this table require, each with the number that do. There are
    /// few, so the selectors that match some labels are found with one look-up per set.
    shapes: BTreeMap<Vec<Name>, usize>,
}

impl Index {
    pub fn replace(&mut self, key: &Key, old: Option<&dyn Object>, new: Option<&dyn Object>) {
        let [before, after] = [old, new].map(|object| object.map(index_keys).unwrap_or_default());
        if before == after {
            return;
        }
        for index_key in before {
            self.entries.remove(&(index_key, Some(key.clone())));
        }
        self.entries.extend(after.into_iter().map(|index_key| (index_key, Some(key.clone()))));
        if let Some(selector) = old.and_then(Object::label_selector) {
            self.shapes.entry(shape(selector)).and_modify(|count| *count -= 1);
            self.shapes.retain(|_, count| *count > 0);
        }
        if let Some(selector) = new.and_then(Object::label_selector) {
            *self.shapes.entry(shape(selector)).or_default() += 1;
        }
    }

    pub fn find(&self, wanted: IndexKey) -> impl Iterator<Item = &Key> + Clone {
        let from_first = self.entries.range((wanted, None)..);
        from_first.take_while(move |(index_key, _)| *index_key == wanted).filter_map(|(_, key)| key.as_ref())
    }

    /// The objects that have the rarest of these labels, at a cost that follows the size of that answer.
    /// `None` if there are no labels.
    pub fn with_rarest_of(&self, labels: &Labels) -> Option<impl Iterator<Item = &Key> + use<'_>> {
        let choices: Vec<_> =
            labels.iter().map(|(key, value)| self.find(IndexKey::label(key, value))).collect();
        let mut racers = choices.clone();
        let rarest =
            (0..racers.len()).cycle().find(|&at| racers.len() == 1 || racers[at].next().is_none())?;
        choices.into_iter().nth(rarest)
    }

    /// The objects whose selector requires no label beyond these. Their expressions remain to be checked.
    pub fn selecting<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = &'a Key> {
        self.shapes.keys().flat_map(|shape| {
            let required: Option<Vec<_>> =
                shape.iter().map(|key| Some((key.as_str(), labels.get(key)?))).collect();
            required.map(|required| self.find(selector_key(&required))).into_iter().flatten()
        })
    }
}

fn index_keys(object: &dyn Object) -> Vec<IndexKey> {
    let mut keys = object.own_index_keys();
    keys.extend(object.metadata().owners.iter().map(|owner| IndexKey::owner(&owner.uid)));
    if let meta @ Meta { deleted: Some(_), finalizers, .. } = object.metadata()
        && !finalizers.is_empty()
    {
        keys.extend(
            finalizers
                .iter()
                .map(|finalizer| IndexKey::held_by(finalizer))
                .chain([IndexKey::held(&meta.uid)]),
        );
    }
    if let Some(selector) = object.label_selector() {
        keys.push(selector_key(&selector.match_labels.iter().collect::<Vec<_>>()));
    }
    keys
}

fn selector_key(required: &[(&str, &str)]) -> IndexKey {
    IndexKey::of(("/selector", required))
}

fn shape(selector: &Selector) -> Vec<Name> {
    selector.match_labels.iter().map(|(key, _)| key.into()).collect()
}
