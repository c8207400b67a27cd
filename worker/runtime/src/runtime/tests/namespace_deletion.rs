//! A plan that creates objects in a namespace which is being deleted.

use bulkhead_model::ranges::RangeSet;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::*;
use crate::cache::Source;
use crate::{Fate, Receipt};

/// Whether the step after the creates is reached, if the deletion began `seconds` ago.
async fn goes_on_after(seconds: i64) -> bool {
    let last = Arc::new(Mutex::new(None));
    let noted = last.clone();
    let worker = Worker::with(move |name, world| {
        let mut plan = reconcile(name, world)?;
        let receipt = world.memory::<Receipt>().unwrap_or_else(|| plan.errand(Vec::new()).into());
        *noted.lock() = Some(receipt.clone());
        plan.remember::<Receipt>(receipt);
        Ok(plan)
    });
    worker.hold(&[("shop", OWNER)]).await;

    let cache = &worker.runtime.core.cache;
    *cache.feed(Source::metadata_of(Kind::NAMESPACE)).synced.write() = RangeSet::everything();
    let since = Timestamp::now() - SignedDuration::from_secs(seconds);
    let metadata = json!({"name": "shop", "uid": "1", "resourceVersion": "1", "deletionTimestamp": since});
    let namespace = json!({"kind": "Namespace", "metadata": metadata}).to_string();
    cache.absorb(Kind::NAMESPACE, &serde_json::from_str(&namespace).unwrap(), namespace.as_bytes());

    worker.want("shop", "parent", 2).await;
    assert_eq!(worker.created_names(), [""; 0]);
    last.lock().take().unwrap().fate() == Some(&Fate::Done)
}

#[tokio::test(start_paused = true)]
async fn nothing_is_created_and_only_an_owner_that_lingers_goes_on_to_report() {
    assert_eq!([goes_on_after(0).await, goes_on_after(20).await], [false, true]);
}
