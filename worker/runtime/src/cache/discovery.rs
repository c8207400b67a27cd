//! Follows the apiserver's kinds as they come and go, and keeps the metadata of each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Api, ApiError, Feeds, Kind, from_json};
use bulkhead_support::backoff::Backoff;
use tokio_util::task::AbortOnDropHandle;

use super::discovered::Discovered;
use super::store::Cache;
use super::subscriptions::subscribe;
use crate::catalog::Catalog;

const PERIOD: Duration = Duration::from_secs(30);

/// The documents trail the objects that change them, so a change is followed by looks at growing intervals.
const AFTER_CHANGE: Backoff = Backoff::new(Duration::from_millis(250), PERIOD);

struct Discovery {
    cache: Arc<Cache>,
    feeds: Arc<dyn Feeds>,
    /// Of the kinds that no controller names.
    subscriptions: BTreeMap<Kind, AbortOnDropHandle<()>>,
}

/// Without `caches_every_kind`, only the catalog is kept.
pub async fn follow_discovery(cache: Arc<Cache>, api: Api, feeds: Arc<dyn Feeds>, caches_every_kind: bool) {
    let mut discovery = Discovery { cache: cache.clone(), feeds, subscriptions: BTreeMap::new() };
    let mut pauses = AFTER_CHANGE;
    loop {
        let before = cache.discovered();
        match fetch(&api, before.catalog.as_ref()).await {
            Ok(catalog) if before.catalog.as_ref() == Some(&catalog) => {}
            Ok(catalog) => discovery.publish(catalog, caches_every_kind).await,
            Err(error) => tracing::warn!(%error, "cannot discover the apiserver's kinds; retrying"),
        }
        if tokio::time::timeout(pauses.next_pause(), cache.api_changed()).await.is_ok() {
            pauses.reset();
            pauses.wait().await;
        }
    }
}

async fn fetch(api: &Api, before: Option<&Catalog>) -> Result<Catalog, ApiError> {
    let read = async |query| from_json(&api.query(&query).await?).map_err(ApiError::unreadable);
    let [legacy, groups] = Catalog::queries();
    let mut catalog = Catalog::new([read(legacy).await?, read(groups).await?]);
    before.inspect(|before| catalog.keep_unavailable(before));
    Ok(catalog)
}

impl Discovery {
    async fn publish(&mut self, catalog: Catalog, caches_every_kind: bool) {
        let (cache, before) = (&self.cache, self.cache.discovered());
        let (mut views, mut unfed) = (BTreeMap::new(), Vec::new());
        for resource in catalog.resources.iter().filter(|resource| caches_every_kind && resource.is_watched())
        {
            let added = || unfed.push_mut(cache.add_metadata_view(resource.kind)).clone();
            views.insert(resource.kind, cache.whole_view(resource.kind).unwrap_or_else(added));
        }
        let retired: Vec<_> =
            self.subscriptions.extract_if(.., |kind, _| !views.contains_key(kind)).collect();
        let withdrawn = cache.withdrawn_under(&catalog);
        cache.publish(Discovered { catalog: Some(catalog), views, withdrawn });

        for (kind, subscription) in retired {
            subscription.abort();
            let _ = subscription.await;
            before.views.get(&kind).inspect(|view| cache.remove_view(view));
        }
        for view in unfed {
            let (kind, collection) = (view.kind(), view.source.collection);
            let following = subscribe(cache.clone(), &*self.feeds, collection, vec![view]);
            self.subscriptions.insert(kind, AbortOnDropHandle::new(tokio::spawn(following)));
        }
    }
}
