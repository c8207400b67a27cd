//! Lists, decoded and sorted into their homes.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{Feed, Listed, Population, hash_of};
use crate::api::wire::{Encoded, EventType, Header};
use crate::api::{Api, ApiError, Subset};
use crate::home::Home;
use crate::object::{Name, Version};
use crate::ranges::RangeSet;

const LISTS_AT_ONCE: usize = 2;

pub struct Snapshot {
    pub homes: HashMap<Option<Home>, Listed>,
    pub version: Version,
    /// It shows every write that had finished by then.
    pub sent: Instant,
    /// Of everything that was listed, kept or not. `None` if the apiserver left out other shards' objects.
    pub population: Option<Population>,
}

/// Lists `subset`, decoding only the objects whose homes are in `ranges`.
pub async fn take_snapshot(
    api: &Api,
    feed: &Feed,
    subset: Subset<'_>,
    ranges: &RangeSet,
) -> Result<Snapshot, ApiError> {
    let sent = Instant::now();
    let mut homes: HashMap<Option<Home>, Listed> = HashMap::new();
    let mut population = Population::default();
    let keep = |header: &Header, json: Encoded<'_>| {
        if feed.is_split_by_namespace() {
            population.note(EventType::Added, &header.namespace);
        }
        let home = feed.home_of(&header.namespace, &header.name);
        if ranges.contains(hash_of(home.as_ref()))
            && let Some(object) = feed.decode(json)
        {
            homes
                .entry(home)
                .or_default()
                .insert(feed.key_of(&header.namespace, &header.name).into(), object);
        }
    };
    let list = api.list(feed.source.collection, subset, keep).await?;
    Ok(Snapshot {
        homes,
        version: list.version,
        sent,
        population: list.shard_info.is_none().then_some(population),
    })
}

/// Lists some namespaces as they were at the watch's position, which is known to be no older than `sent`. `None`
/// if the apiserver cannot give exactly that version.
pub async fn look_back(
    api: &Api,
    feed: &Feed,
    namespaces: Vec<Name>,
    version: Version,
    sent: Instant,
) -> Option<Snapshot> {
    let list_one = async |namespace: Name| {
        let part = take_snapshot(api, feed, Subset::AsOf(&namespace, version), &RangeSet::everything()).await;
        part.ok().filter(|part| part.version == version).map(|part| part.homes).ok_or(())
    };
    let lists: Vec<_> = namespaces.into_iter().map(list_one).collect();
    let homes = stream::iter(lists).buffer_unordered(LISTS_AT_ONCE).try_concat().await.ok()?;
    Some(Snapshot { homes, version, sent, population: None })
}
