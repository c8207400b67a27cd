//! A feed: one view of one kind, with how far its watch has come and which shards it has filled.

use std::any::TypeId;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::Space;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;

use super::table::Stored;
use crate::api::wire::{Encoded, Unreadable};
use crate::api::{ApiError, Collection, Detail, Subset};
use crate::home::Home;
use crate::object::{Kind, Meta, MetaOnly, Reach, Remains, Undecoded, Version, View, qualified};
use crate::turns::Turns;

/// What to watch and how to decode it.
#[derive(Clone, Copy)]
pub struct Source {
    pub view: TypeId,
    pub collection: Collection,
    pub reach: Reach,
    /// `None` for an object that does not belong in the view.
    decode: fn(Encoded<'_>) -> Result<Option<Stored>, Unreadable>,
    /// Likewise, for an object that `decode` could not read.
    salvage: fn(Meta, Encoded<'_>) -> Option<Stored>,
}

impl Source {
    pub fn of<T: View>() -> Self {
        Self {
            view: TypeId::of::<T>(),
            collection: Collection {
                kind: T::kind(),
                field_selector: T::FIELD_SELECTOR,
                detail: match (T::METADATA_ONLY, T::PROTOBUF) {
                    (true, _) => Detail::Metadata,
                    (_, true) => Detail::KnownFields,
                    _ => Detail::AllFields,
                },
            },
            reach: T::reach(),
            decode: |encoded| Ok(store(encoded.decode::<T>()?)),
            salvage: |meta, encoded| match T::salvage(&meta, encoded) {
                Some(view) => store(view),
                None => Some(Arc::new(Undecoded(meta))),
            },
        }
    }

    pub fn metadata_of(kind: Kind) -> Self {
        Self {
            view: TypeId::of::<MetaOnly>(),
            collection: Collection { kind, field_selector: None, detail: Detail::Metadata },
            reach: Reach::usual_for(kind),
            decode: decode_metadata,
            salvage: |meta, _| Some(Arc::new(Undecoded(meta))),
        }
    }

    /// Whether this source has every object that `metadata_of` its kind would have.
    pub fn is_whole(&self) -> bool {
        self.collection.field_selector.is_none() && self.reach == Reach::usual_for(self.collection.kind)
    }
}

fn store<T: View>(mut view: T) -> Option<Stored> {
    view.trim();
    view.belongs().then(|| Arc::new(view) as Stored)
}

impl Remains for Encoded<'_> {
    fn read<T: DeserializeOwned>(self) -> Option<T> {
        self.decode().ok()
    }
}

fn decode_metadata(encoded: Encoded<'_>) -> Result<Option<Stored>, Unreadable> {
    let mut object: MetaOnly = encoded.decode()?;
    object.meta.annotations.retain(|_| false);
    Ok(Some(Arc::new(object)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedId(u32);

pub struct Feed {
    pub id: FeedId,
    pub source: Source,
    position: AtomicU64,
    /// The homes whose tables are filled and follow the watch.
    pub synced: RwLock<RangeSet>,
    /// Why the last list or watch failed, until one succeeds.
    pub problem: Mutex<Option<ApiError>>,
    /// Held while one home is listed again.
    pub listing: Turns<Option<Home>>,
}

impl Feed {
    pub fn new(source: Source) -> Arc<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Arc::new(Self {
            id: FeedId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            source,
            position: AtomicU64::new(0),
            synced: RwLock::default(),
            problem: Mutex::default(),
            listing: Turns::default(),
        })
    }

    pub fn kind(&self) -> Kind {
        self.source.collection.kind
    }

    /// The watch has delivered everything up to this version.
    pub fn position(&self) -> Version {
        Version(self.position.load(Ordering::Acquire))
    }

    pub fn advance(&self, position: Version) {
        self.position.store(position.0, Ordering::Release);
    }

    /// The space that divides this feed's objects; `None` if every worker has them all.
    pub fn space(&self) -> Option<Space> {
        match self.source.reach {
            Reach::Namespace => Some(Space::Namespace),
            Reach::Node => Some(Space::Node),
            Reach::Duty(_) => Some(Space::Cluster),
            Reach::Everywhere => None,
        }
    }

    pub fn is_split_by_namespace(&self) -> bool {
        self.source.reach == Reach::Namespace && self.kind().namespaced
    }

    pub fn home_of(&self, namespace: &str, name: &str) -> Option<Home> {
        let home = match self.source.reach {
            Reach::Namespace if self.kind().namespaced => namespace,
            Reach::Duty(duty) => duty,
            _ => name,
        };
        self.space().map(|space| Home::new(space, home))
    }

    pub fn key_of<'a>(&self, namespace: &str, name: &'a str) -> Cow<'a, str> {
        match self.source.reach {
            Reach::Duty(_) | Reach::Everywhere if self.kind().namespaced => {
                qualified(namespace, name).into_string().into()
            }
            _ => name.into(),
        }
    }

    /// The list that returns exactly one home's objects.
    pub fn subset_for<'a>(&self, home: &'a Home) -> Subset<'a> {
        match self.source.reach {
            Reach::Namespace if self.kind().namespaced => Subset::InNamespace(&home.name),
            Reach::Namespace | Reach::Node => Subset::Named(&home.name),
            Reach::Duty(_) | Reach::Everywhere => Subset::All,
        }
    }

    pub fn is_synced(&self, home: Option<&Home>) -> bool {
        self.synced.read().contains(hash_of(home))
    }

    /// An object that the view cannot decode is kept as bare metadata, which blocks only its own readers.
    pub fn decode(&self, encoded: Encoded<'_>) -> Option<Stored> {
        (self.source.decode)(encoded).unwrap_or_else(|error| {
            let meta = encoded.metadata().ok();
            tracing::warn!(
                kind = %self.kind(),
                namespace = meta.as_ref().map(|meta| meta.namespace.as_str()),
                name = meta.as_ref().map(|meta| meta.name.as_str()),
                %error,
                "cannot decode an object"
            );
            (self.source.salvage)(meta?, encoded)
        })
    }
}

/// A feed without homes wants all hashes or none, so any one serves for its objects.
pub fn hash_of(home: Option<&Home>) -> u64 {
    home.map_or(0, |home| home.hash)
}
