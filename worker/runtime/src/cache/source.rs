//! What a view needs from the apiserver, and how it is decoded.

use std::any::TypeId;
use std::sync::Arc;

use bulkhead_feeds::{Collection, Detail, Encoded, Header, Kind, Unreadable};
use serde::Deserialize;

use super::table::Stored;
use crate::clock::Seen;
use crate::object::{Meta, MetaOnly, Reach, Uid, Undecoded, View};

#[derive(Clone, Copy)]
pub struct Source {
    pub view: TypeId,
    pub collection: Collection,
    pub reach: Reach,
    pub only_notable: bool,
    pub may_be_unserved: bool,
    pub unread: &'static [&'static str],
    /// `None` for an object that does not belong in the view.
    decode: fn(Encoded<'_>, Option<Seen>) -> Result<Option<Stored>, Unreadable>,
    /// Likewise, for an object that `decode` could not read.
    salvage: fn(Meta, Encoded<'_>) -> Option<Stored>,
}

impl Source {
    pub fn of<T: View>() -> Self {
        let detail = match (T::METADATA_ONLY, T::PROTOBUF) {
            (true, _) => Detail::Metadata,
            (_, true) => Detail::KnownFields,
            _ => Detail::AllFields,
        };
        Self {
            view: TypeId::of::<T>(),
            collection: Collection { kind: T::kind(), field_selector: T::FIELD_SELECTOR, detail },
            reach: T::reach(),
            only_notable: T::ONLY_NOTABLE,
            may_be_unserved: T::MAY_BE_UNSERVED,
            unread: T::UNREAD,
            decode: |encoded, seen| match const { T::METADATA_ONLY || T::PROTOBUF } {
                _ if T::ONLY_NOTABLE && !encoded.is_notable() => Ok(None),
                true => encoded.decode::<T>().map(|view| store(view, seen)),
                false => encoded.decode_json::<T>().map(|view| store(view, seen)),
            },
            salvage: |meta, encoded| match T::salvage(&meta, encoded) {
                Some(view) => store(view, None),
                None => Some(Arc::new(Undecoded(meta))),
            },
        }
    }

    pub fn metadata_of(kind: Kind) -> Self {
        Self {
            view: TypeId::of::<MetaOnly>(),
            collection: Collection::metadata_of(kind),
            reach: Reach::usual_for(kind),
            only_notable: false,
            may_be_unserved: false,
            unread: &[],
            decode: |encoded, _| Ok(Some(Arc::new(MetaOnly { meta: bare_metadata(encoded)? }))),
            salvage: |meta, _| Some(Arc::new(Undecoded(meta))),
        }
    }

    /// Whether this source has every object that `metadata_of` its kind would have.
    pub fn is_whole(&self) -> bool {
        self.collection.field_selector.is_none() && self.reach == Reach::usual_for(self.collection.kind)
    }

    /// `None` for an object that does not belong. One that cannot be decoded is kept, as far as it can be.
    pub fn decode(&self, header: &Header, encoded: Encoded<'_>) -> Option<Stored> {
        (self.decode)(encoded, header.first_seen.map(Seen::at)).unwrap_or_else(|error| {
            let Header { name, namespace, version, .. } = header.clone();
            tracing::warn!(kind = %self.collection.kind, namespace = &*namespace, name = &*name, %error, "cannot decode an object");
            let identity = |_| Meta { name, namespace, version, uid: uid_of(encoded), ..Meta::default() };
            (self.salvage)(bare_metadata(encoded).unwrap_or_else(identity), encoded)
        })
    }
}

fn store<T: View>(mut view: T, seen: Option<Seen>) -> Option<Stored> {
    if let Some(seen) = seen {
        view.backdate(seen);
    }
    view.trim();
    view.belongs().then(|| Arc::new(view) as Stored)
}

/// Without annotations.
fn bare_metadata(encoded: Encoded<'_>) -> Result<Meta, Unreadable> {
    Ok(Meta { annotations: Default::default(), ..encoded.decode::<MetaOnly>()?.meta })
}

/// Empty if it has none.
pub fn uid_of(encoded: Encoded<'_>) -> Uid {
    #[derive(Deserialize)]
    struct Outer {
        metadata: Inner,
    }
    #[derive(Deserialize)]
    struct Inner {
        uid: Uid,
    }
    encoded.decode::<Outer>().map(|object| object.metadata.uid).unwrap_or_default()
}
