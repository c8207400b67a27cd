//! What one feed covers.

use crate::kind::Kind;

/// A collection, and what its subscriber needs of it. Equal topics share one watch in a relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topic {
    pub collection: Collection,
    /// Without it, they may be left out.
    pub reads_annotations: bool,
    /// Other fields that may be left out, as [`Omissions`](bulkhead_protobuf::Omissions) names them.
    pub unread: &'static str,
    /// Whether objects say when their version was [first seen](crate::Header::first_seen). A relay sends a change of nothing
    /// but the version only to those who ask for the object by name.
    pub is_timed: bool,
    /// Whether the first snapshot may be far older than the subscription, which is far cheaper for a large kind.
    pub may_start_old: bool,
    /// Whether the subscriber cannot work without it. Only such feeds bear on the [`History`](crate::History), so
    /// that a broken extension of the API cannot put all others in doubt.
    pub is_essential: bool,
}

/// Some of the objects of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub kind: Kind,
    pub field_selector: Option<&'static str>,
    pub detail: Detail,
}

/// How much of each object is sent. Each includes those before it, and none is sure to have `managedFields`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    Metadata,
    /// Those that [`bulkhead_protobuf`] has numbers for.
    KnownFields,
    AllFields,
}

impl Topic {
    /// With the least that a subscriber can need of it.
    pub const fn of(collection: Collection) -> Self {
        Self {
            collection,
            reads_annotations: false,
            unread: "",
            is_timed: false,
            may_start_old: false,
            is_essential: false,
        }
    }
}

impl Collection {
    pub fn metadata_of(kind: Kind) -> Self {
        Self { kind, field_selector: None, detail: Detail::Metadata }
    }
}
