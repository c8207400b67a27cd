//! Follows the apiserver's kinds as they come and go, and keeps a metadata feed for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::{HashRange, Space};
use bulkhead_support::backoff::Backoff;
use tokio_util::task::AbortOnDropHandle;

use crate::api::ApiError;
use crate::cache::{Cache, Feed, Source};
use crate::catalog::Catalog;
use crate::core::Core;
use crate::feeder::Feeder;
use crate::object::{Kind, Uid};

const PERIOD: Duration = Duration::from_secs(30);

/// The documents trail the objects that change them, so a change is followed by looks at growing intervals.
const AFTER_CHANGE: Backoff = Backoff::new(Duration::from_millis(250), PERIOD);

#[derive(Default)]
pub struct Discovered {
    /// `None` until discovery has succeeded once.
    pub catalog: Option<Catalog>,
    pub feeds: BTreeMap<Kind, Arc<Feed>>,
    /// The kinds that left the API while they had objects, with the owners that those named. They may come back.
    pub withdrawn: BTreeMap<Kind, BTreeSet<Uid>>,
}

impl Discovered {
    /// What is withdrawn once `catalog` has replaced this one.
    pub(crate) fn withdrawn_from(&self, catalog: &Catalog, cache: &Cache) -> BTreeMap<Kind, BTreeSet<Uid>> {
        let mut withdrawn = self.withdrawn.clone();
        withdrawn.retain(|kind, _| !catalog.serves(*kind));
        for (kind, feed) in self.feeds.iter().filter(|(kind, _)| !catalog.serves(**kind)) {
            let namespaces = cache.partitions(Space::Namespace, HashRange::ALL);
            for partition in namespaces.iter().chain([&cache.shared]) {
                let tables = partition.tables.read();
                let objects = tables.get(&feed.id).into_iter().flat_map(|table| table.objects());
                for owner in objects.flat_map(|object| &object.metadata().owners) {
                    withdrawn.entry(*kind).or_default().insert(owner.uid.clone());
                }
            }
        }
        withdrawn
    }
}

/// Whether objects of this kind add kinds to the API.
pub fn extends_the_api(kind: Kind) -> bool {
    matches!(kind.group, "apiextensions.k8s.io" | "apiregistration.k8s.io")
}

pub async fn run(core: Arc<Core>) {
    let mut feeders = BTreeMap::new();
    let mut pauses = AFTER_CHANGE;
    loop {
        match fetch(&core).await {
            Ok(catalog) if core.discovered().catalog.as_ref() == Some(&catalog) => {}
            Ok(catalog) => publish(&core, catalog, &mut feeders).await,
            Err(error) => tracing::warn!(%error, "cannot discover the apiserver's kinds; retrying"),
        }
        if tokio::time::timeout(pauses.next_pause(), core.api_changed.notified()).await.is_ok() {
            pauses.reset();
            pauses.wait().await;
        }
    }
}

async fn fetch(core: &Core) -> Result<Catalog, ApiError> {
    let read =
        async |query| serde_json::from_slice(&core.api.query(&query).await?).map_err(ApiError::unreadable);
    let [legacy, groups] = Catalog::queries();
    let mut catalog = Catalog::new([read(legacy).await?, read(groups).await?]);
    if let Some(before) = &core.discovered().catalog {
        catalog.keep_unavailable(before);
    }
    Ok(catalog)
}

async fn publish(core: &Arc<Core>, catalog: Catalog, feeders: &mut BTreeMap<Kind, AbortOnDropHandle<()>>) {
    let before = core.discovered();
    let wants_feeds = core.runners.iter().any(|runner| runner.controller.watches_all_kinds());
    let (mut feeds, mut unfed) = (BTreeMap::new(), Vec::new());
    for resource in catalog.resources.iter().filter(|resource| wants_feeds && resource.is_watched()) {
        let kind = resource.kind;
        let declared =
            || core.declared_feeds.iter().find(|feed| feed.kind() == kind && feed.source.is_whole());
        let feed = before.feeds.get(&kind).or_else(declared).cloned();
        let feed = feed.unwrap_or_else(|| unfed.push_mut(core.cache.feed(Source::metadata_of(kind))).clone());
        feeds.insert(kind, feed);
    }
    let retired: Vec<_> = feeders.extract_if(.., |kind, _| !feeds.contains_key(kind)).collect();
    let withdrawn = before.withdrawn_from(&catalog, &core.cache);
    *core.discovery.write() = Arc::new(Discovered { catalog: Some(catalog), feeds, withdrawn });

    for (kind, feeder) in retired {
        feeder.abort();
        let _ = feeder.await;
        before.feeds.get(&kind).into_iter().for_each(|feed| core.cache.remove_feed(feed));
    }
    for feed in unfed {
        feeders
            .insert(feed.kind(), AbortOnDropHandle::new(tokio::spawn(Feeder::new(core.clone(), feed).run())));
    }
    core.seed_after_discovery();
}
