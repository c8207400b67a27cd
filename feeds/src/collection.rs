//! What one feed covers.

use crate::kind::Kind;

/// Some of the objects of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection {
    pub kind: Kind,
    pub field_selector: Option<&'static str>,
    pub detail: Detail,
}

/// How much of each object is sent. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Metadata,
    /// Those that [`bulkhead_protobuf`] has numbers for.
    KnownFields,
    AllFields,
}

impl Collection {
    pub fn metadata_of(kind: Kind) -> Self {
        Self { kind, field_selector: None, detail: Detail::Metadata }
    }
}
