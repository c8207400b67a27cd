//! Views: the slim, typed forms in which objects are cached.

use std::any::Any;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use bulkhead_feeds::{Encoded, Kind};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::meta::{Meta, OwnerRef, Uid};
use super::selector::Selector;
use crate::clock::Seen;

/// Which workers cache an object, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Those that hold its namespace. A Namespace counts as being in itself.
    Namespace,
    /// Those that hold the node of its name. Its key is `namespace/name`, and only controllers of nodes can read it.
    /// It is not listed again before a write, so it must be something that no controller writes.
    Node,
    /// Those that hold this cluster duty. A namespaced object's key is then `namespace/name`.
    Duty(&'static str),
    /// All of them.
    Everywhere,
}

impl Reach {
    pub(crate) const fn usual_for(kind: Kind) -> Self {
        if kind.namespaced { Self::Namespace } else { Self::Everywhere }
    }
}

/// The fields of one kind that controllers read. All views of a kind share one watch.
///
/// A view lacks fields, so it is never sent back: objects are patched.
pub trait View: DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    const REACH: Reach = Reach::usual_for(Self::KIND);
    /// Asks the apiserver for nothing but metadata.
    const METADATA_ONLY: bool = false;
    /// Asks for protobuf, which hides the fields that are newer than this program. Only for pods and nodes.
    const PROTOBUF: bool = false;
    /// Bulky fields that it does not read, each entry like `spec.containers[]: env args`. A relay leaves out the entries that
    /// all views of the kind have. Check them with [`assert_skips_unread`](crate::testing::assert_skips_unread).
    const UNREAD: &'static [&'static str] = &[];
    /// Narrows its lists, and its watch unless the whole kind is watched anyway. [`View::belongs`] must say the same.
    const FIELD_SELECTOR: Option<&'static str> = None;
    /// For a duty's view to which only [notable](Encoded::is_notable) objects [belong](View::belongs). The others are not
    /// decoded, and relays do not send them.
    const ONLY_NOTABLE: bool = false;
    /// While the apiserver does not serve the kind, it counts as having no objects. Otherwise its controllers wait.
    const MAY_BE_UNSERVED: bool = false;
    /// Makes [`World::selected`](crate::World::selected) cost what it finds, not what there is.
    const INDEX_LABELS: bool = false;

    /// In place of [`View::KIND`], for a view whose kind is known only at run time.
    fn kind() -> Kind {
        Self::KIND
    }

    /// Likewise, in place of [`View::REACH`].
    fn reach() -> Reach {
        Self::REACH
    }

    fn meta(&self) -> &Meta;

    fn belongs(&self) -> bool {
        true
    }

    /// Drops what was decoded but need not be kept.
    fn trim(&mut self) {}

    /// For a view that reaches by node: the object has had this version since then, which is before it was listed here.
    fn backdate(&mut self, _: Seen) {}

    /// A stand-in for an object that the view cannot decode, for a reconciler that must know more of it than its
    /// metadata. It counts as readable, so it must itself say that it is incomplete.
    fn salvage(_: &Meta, _: impl Remains) -> Option<Self> {
        None
    }

    /// The selector by which [`World::selecting`](crate::World::selecting) finds this object.
    fn selector(&self) -> Option<&Selector> {
        None
    }

    /// The keys by which [`World::indexed`](crate::World::indexed) finds this object.
    fn index_keys(&self) -> Vec<IndexKey> {
        Vec::new()
    }
}

/// An object that its view has not decoded, or could not.
pub trait Remains {
    /// Reads the fields that `T` names, and skips all others.
    fn read<T: DeserializeOwned>(self) -> Option<T>;
}

impl Remains for Encoded<'_> {
    fn read<T: DeserializeOwned>(self) -> Option<T> {
        self.decode().ok()
    }
}

impl OwnerRef {
    /// The reference that a controller puts on what it creates or adopts.
    pub fn controller<T: View>(owner: &T) -> Self {
        Self {
            api_version: T::KIND.api_version().into(),
            kind: T::KIND.name.into(),
            name: owner.meta().name.clone(),
            uid: owner.meta().uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// Whether the owner is a `T`, in any version of its API.
    pub fn is<T: View>(&self) -> bool {
        self.kind == T::KIND.name && self.group() == T::KIND.group
    }
}

/// A value in a named index. It is kept as a 64-bit hash whose key is secret to the process, so that users
/// cannot make two values collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexKey(u64);

impl IndexKey {
    pub fn new(index: &'static str, value: &str) -> Self {
        Self::of((index, value))
    }

    pub(crate) fn of(value: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }

    pub(crate) fn owner(uid: &Uid) -> Self {
        Self::of(("/owner", uid))
    }

    /// Of the objects that are being deleted, and have this finalizer.
    pub(crate) fn held_by(finalizer: &str) -> Self {
        Self::of(("/held", finalizer))
    }

    pub(crate) fn unreadable() -> Self {
        static KEY: LazyLock<IndexKey> = LazyLock::new(|| IndexKey::of("/unreadable"));
        *KEY
    }

    /// Of the one with this UID, if it is being deleted and has any finalizer.
    pub(crate) fn held(uid: &Uid) -> Self {
        Self::of(("/held object", uid))
    }

    pub(crate) fn label(key: &str, value: &str) -> Self {
        Self::of(("/label", key, value))
    }
}

/// A cached object of any view.
pub(crate) trait Object: Any + Send + Sync {
    fn metadata(&self) -> &Meta;
    fn label_selector(&self) -> Option<&Selector>;
    /// Beside those of its owners, which every object has.
    fn own_index_keys(&self) -> Vec<IndexKey>;

    fn is_unreadable(&self) -> bool {
        false
    }
}

impl dyn Object {
    pub(crate) fn view<T: View>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<T: View> Object for T {
    fn metadata(&self) -> &Meta {
        self.meta()
    }

    fn label_selector(&self) -> Option<&Selector> {
        self.selector()
    }

    fn own_index_keys(&self) -> Vec<IndexKey> {
        let mut keys = self.index_keys();
        if T::INDEX_LABELS {
            keys.extend(label_keys(self.meta()));
        }
        keys
    }
}

/// An object of a discovered kind.
#[derive(Deserialize)]
pub(crate) struct MetaOnly {
    #[serde(rename = "metadata")]
    pub meta: Meta,
}

impl Object for MetaOnly {
    fn metadata(&self) -> &Meta {
        &self.meta
    }

    fn label_selector(&self) -> Option<&Selector> {
        None
    }

    fn own_index_keys(&self) -> Vec<IndexKey> {
        label_keys(&self.meta).collect()
    }
}

/// An object that its view could not decode. It must stay visible: a controller that took it for absent would
/// replace it without end, or let go of what it uses.
pub(crate) struct Undecoded(pub Meta);

impl Object for Undecoded {
    fn metadata(&self) -> &Meta {
        &self.0
    }

    fn label_selector(&self) -> Option<&Selector> {
        None
    }

    fn own_index_keys(&self) -> Vec<IndexKey> {
        label_keys(&self.0).chain([IndexKey::unreadable()]).collect()
    }

    fn is_unreadable(&self) -> bool {
        true
    }
}

fn label_keys(meta: &Meta) -> impl Iterator<Item = IndexKey> {
    meta.labels.iter().map(|(key, value)| IndexKey::label(key, value))
}
