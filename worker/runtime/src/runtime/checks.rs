//! The cache's part of `/readyz`.

use std::sync::Arc;

use bulkhead_support::health::Check;

use crate::cache::Cache;

/// Ready once the first shards are listed. Later gains are not waited for: they pause no other shard.
pub async fn check_caches(cache: Arc<Cache>, check: Check) {
    let mut changes = cache.warmth();
    loop {
        let problem = cache.declared_views().iter().find_map(|view| {
            let is_unlisted = cache.awaits_first_list(view);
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
