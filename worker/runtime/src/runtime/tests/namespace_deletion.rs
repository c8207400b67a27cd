//! A plan that creates objects in a namespace which is being deleted.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::*;
use crate::{Fate, Memory, Reach, Receipt};

#[derive(Deserialize)]
struct Namespace {
    metadata: Meta,
}

impl View for Namespace {
    const KIND: Kind = Kind::NAMESPACE;
    const REACH: Reach = Reach::Namespace;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// Whether the step after the creates is reached, if the deletion began `seconds` ago.
async fn goes_on_after(seconds: i64) -> bool {
    let last = Arc::new(Mutex::new(None));
    let noted = last.clone();
    let reconcile = move |name: &str, world: &World<'_>, memory: &mut Memory<Receipt>| {
        let mut plan = reconcile(name, world)?;
        let receipt = memory.last().unwrap_or_else(|| plan.errand(Vec::new()).into());
        *noted.lock() = Some(receipt.clone());
        memory.keep(receipt);
        Ok(plan)
    };
    let worker = Worker::of(Controller::with_memory("c", Scope::Namespace, reconcile).reads::<Namespace>());
    worker.server.0.lock().namespaces = vec!["shop".to_owned()];
    worker.server.0.lock().namespaces_deleted = Some(Timestamp::now() - SignedDuration::from_secs(seconds));
    worker.hold(&[("shop", OWNER)]).await;

    worker.want("shop", "parent", 2).await;
    assert_eq!(worker.created_names(), [""; 0]);
    last.lock().take().unwrap().fate() == Some(&Fate::Done)
}

#[tokio::test(start_paused = true)]
async fn nothing_is_created_and_only_an_owner_that_lingers_goes_on_to_report() {
    assert_eq!([goes_on_after(0).await, goes_on_after(20).await], [false, true]);
}
