//! The runtime's part of `/readyz`.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Api, Query};
use bulkhead_support::health::Check;
use futures::TryFutureExt;

use crate::cache::Cache;
use crate::clock::Contact;

/// Watches can stay silent for a minute, so they show a lost apiserver too late. And one that is cut and resumes has
/// missed nothing, so only this decides whether the worker is in touch.
pub async fn check_apiserver(api: Api, contact: Arc<Contact>, check: Check) {
    loop {
        let query = Query::get("/version");
        // A connection can be closed just as it is used, which says nothing of the apiserver.
        let reached = api.query(&query).or_else(|_| api.query(&query)).await;
        match &reached {
            Ok(_) => {
                contact.confirm();
                check.pass();
            }
            Err(error) => {
                contact.lose();
                check.fail(error);
            }
        }
        tokio::time::sleep(Duration::from_secs(if reached.is_ok() { 5 } else { 1 })).await;
    }
}

/// Ready once the first shards are listed. Later gains are not waited for: they pause no other shard.
pub async fn check_caches(cache: Arc<Cache>, check: Check) {
    let (mut changes, held) = (cache.warmth(), cache.held());
    loop {
        let problem = cache.declared_views().iter().find_map(|view| {
            let is_unlisted = view.synced().is_empty() && !held.borrow().wanted_by(view).is_empty();
            let trouble = view.trouble.lock().clone();
            // An older apiserver lacks some kinds. Their controllers have nothing to do, and wait.
            let is_served = trouble.as_ref().is_none_or(|trouble| trouble.code != Some(404));
            let trouble = trouble.map_or_else(|| "not listed yet".to_owned(), |trouble| trouble.message);
            (is_unlisted && is_served).then(|| format!("{}: {trouble}", view.kind()))
        });
        problem.map_or_else(|| check.pass(), |problem| check.fail(problem));
        let _ = changes.changed().await;
    }
}
