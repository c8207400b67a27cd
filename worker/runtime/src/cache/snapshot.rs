//! Lists, decoded and sorted into their homes.

use std::collections::HashMap;

use bulkhead_model::ranges::RangeSet;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{Feed, Listed, Population, hash_of};
use crate::api::wire::{Encoded, EventType, Header};
use crate::api::{Age, Api, ApiError, Subset};
use crate::home::Home;
use crate::object::{Name, Version};

const LISTS_AT_ONCE: usize = 4;

pub struct Snapshot {
    pub homes: HashMap<Option<Home>, Listed>,
    pub version: Version,
    /// It shows every write that had finished by then. `None` if its age is unknown, so that no write may rest on it.
    pub sent: Option<Instant>,
    /// Of everything that was listed, kept or not. `None` if the apiserver left out other shards' objects.
    pub population: Option<Population>,
}

/// Lists `subset`, decoding only the objects whose homes are in `ranges`.
pub async fn take_snapshot(
    api: &Api,
    feed: &Feed,
    subset: Subset<'_>,
    age: Age,
    ranges: &RangeSet,
) -> Result<Snapshot, ApiError> {
    let sent = (age == Age::Newest).then(Instant::now);
    let mut homes: HashMap<Option<Home>, Listed> = HashMap::new();
    let mut population = Population::default();
    let keep = |header: &Header, encoded: Encoded<'_>| {
        if feed.is_split_by_namespace() {
            population.note(EventType::Added, &header.namespace);
        }
        let home = feed.home_of(&header.namespace, &header.name);
        if ranges.contains(hash_of(home.as_ref()))
            && let Some(object) = feed.decode(encoded)
        {
            homes
                .entry(home)
                .or_default()
                .insert(feed.key_of(&header.namespace, &header.name).into(), object);
        }
    };
    let list = api.list(feed.source.collection, subset, age, keep).await?;
    Ok(Snapshot {
        homes,
        version: list.version,
        sent,
        population: list.shard_info.is_none().then_some(population),
    })
}

/// Lists some namespaces, each by itself. The version is the lowest of theirs, and the age is unknown. `None` if
/// one fails.
pub async fn list_singly(api: &Api, feed: &Feed, namespaces: Vec<Name>, age: Age) -> Option<Snapshot> {
    let list_one = async |namespace: Name| {
        let part =
            take_snapshot(api, feed, Subset::InNamespace(&namespace), age, &RangeSet::everything()).await;
        part.ok().filter(|part| !matches!(age, Age::Exactly(version) if version != part.version)).ok_or(())
    };
    let lists: Vec<_> = namespaces.into_iter().map(list_one).collect();
    let parts: Vec<Snapshot> =
        stream::iter(lists).buffer_unordered(LISTS_AT_ONCE).try_collect().await.ok()?;
    let version = match age {
        Age::Exactly(version) => version,
        _ => parts.iter().map(|part| part.version).min()?,
    };
    let homes = parts.into_iter().flat_map(|part| part.homes).collect();
    Some(Snapshot { homes, version, sent: None, population: None })
}
